"""R-INLA's likelihoods: the family that each is here, what it takes, and its hyperparameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from jointinla.compiler.slots import Slot, precision
from jointinla.model import families
from jointinla.model.domains import ABOVE_TWO, LOG_PRECISION, POSITIVE, SHARE, Internal

_LOG = Internal(POSITIVE)


@dataclass(frozen=True)
class Entry:
    family: Callable[..., families.Family]
    slots: tuple[Slot, ...] = ()
    takes: str | None = None  # the one of E, Ntrials and scale
    options: tuple[str, ...] = ()  # of control.family, beside the link and the settings of the slots
    censored: bool = False  # whether its response is an inla.surv


def _precision(of: str, initial: float, word: str = "Precision") -> Slot:
    labels = (
        f"{word} for the {of} observations",
        f"{'Log' if word[0] == 'P' else 'log'} precision for the {of} observations",
    )
    return Slot(("prec", "log precision"), LOG_PRECISION, "loggamma", (1, 5e-5), initial, *labels, reported=precision)


def _size(label: str) -> Slot:
    return Slot(("size", "log size"), _LOG, "pc.mgamma", (7,), math.log(10), label, f"log {label}")


def _zero_inflated(count: str, kind: int) -> Entry:
    label = f"zero-probability parameter for zero-inflated {count}_{kind}"
    slot = Slot(("prob", "logit probability"), Internal(SHARE), "normal", (-1, 0.2), -1, label, f"intern {label}")
    if count == "poisson":
        return Entry(partial(families.ZeroInflatedPoisson, hurdle=not kind), (slot,), "E")
    size = _size(f"size for nbinomial_{kind} zero-inflated observations")
    return Entry(partial(families.ZeroInflatedNegativeBinomial, hurdle=not kind), (size, slot), "E")


def _weibull(name: str) -> Entry:
    labels = f"alpha parameter for {name}", f"alpha_intern for {name}"
    slot = Slot(("alpha", "log alpha"), Internal(POSITIVE, 10), "pc.alphaw", (5,), -2, *labels)
    return Entry(families.Weibull, (slot,), options=("variant",), censored=name.endswith("surv"))


_PHI, _SHAPE = "precision parameter for the beta observations", "Precision-parameter for the Gamma observations"
_ALPHA = "alpha for loglogistic observations"
_BETA = Slot(
    ("phi", "precision parameter"), _LOG, "loggamma", (1, 0.1), math.log(10), _PHI,
    "intern precision-parameter for the beta observations",
)  # fmt: skip
_GAMMA = Slot(
    ("prec", "precision parameter"), _LOG, "loggamma", (1, 0.01), math.log(100), _SHAPE,
    "Intern precision-parameter for the Gamma observations",
)  # fmt: skip
_DOF = Slot(
    ("dof", "log degrees of freedom"), Internal(ABOVE_TWO), "pc.dof", (15, 0.5), 5, "degrees of freedom for student-t",
    "dof_intern for student-t",
)  # fmt: skip
_LOGLOGISTIC = Entry(
    families.Loglogistic,
    (Slot(("alpha", "log alpha"), _LOG, "loggamma", (25, 25), 1, _ALPHA, f"log {_ALPHA}"),),
    options=("variant",),
)

LIKELIHOODS: Mapping[str, Entry] = {
    **dict.fromkeys(["gaussian", "normal"], Entry(families.Gaussian, (_precision("Gaussian", 4),), "scale")),
    "t": Entry(
        partial(families.StudentT, unit_variance=True), (_precision("student-t", 0, "precision"), _DOF), "scale"
    ),
    "lognormal": Entry(families.Lognormal, (_precision("lognormal", 0),)),
    "gamma": Entry(families.Gamma, (_GAMMA,), "scale"),
    "beta": Entry(families.Beta, (_BETA,), "scale", ("beta.censor.value",)),
    "binomial": Entry(families.Binomial, takes="Ntrials"),
    "poisson": Entry(families.Poisson, takes="E"),
    "nbinomial": Entry(
        families.NegativeBinomial, (_size("size for the nbinomial observations (1/overdispersion)"),), "E"
    ),
    **{f"zeroinflated{own}{kind}": _zero_inflated(own, kind) for own in ("poisson", "nbinomial") for kind in (0, 1)},
    "exponential": Entry(families.Exponential),
    "exponentialsurv": Entry(families.Exponential, censored=True),
    **{name: _weibull(name) for name in ("weibull", "weibullsurv")},
    "loglogistic": _LOGLOGISTIC,
    "loglogisticsurv": replace(_LOGLOGISTIC, censored=True),
    "lognormalsurv": Entry(families.LognormalSurvival, (_precision("lognormalsurv", 0),), censored=True),
    "coxph": Entry(families.Poisson, takes="E"),  # of the pieces of follow-up, whose E is the time at risk
}
