"""The latent models: what each takes, its hyperparameters with R-INLA's defaults, and how it is built."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import pandas as pd

from jointinla.compiler.fields import builders
from jointinla.compiler.fields.builders import Built
from jointinla.compiler.fields.given import Given
from jointinla.compiler.slots import Slot, precision
from jointinla.formula.arguments import HYPER
from jointinla.model.domains import CORRELATION, LOG_PRECISION, REAL, SHARE, Domain, Internal
from jointinla.model.fields.structures import BYM, BYM2

COMMON = ("n", "values", "constr", "extraconstr", "diagonal", "rankdef", "control.group", *HYPER)


@dataclass(frozen=True)
class Latent:
    description: str  # in R-INLA's summary
    build: Callable[[Given, pd.Index], Built]
    slots: Mapping[str, Slot]  # by the name in our own labels, with any part of the field in brackets
    arguments: tuple[str, ...] = ()  # beside `COMMON`
    constr: bool = False  # by default
    ordered: bool = False  # whether the order of its ids matters


def _precision(key: str = "prec", long: str = "log precision", suffix: str = "", rate: float = 5e-5) -> Slot:
    labels = f"Precision for {{}}{suffix}", f"Log precision for {{}}{suffix}"
    return Slot((key, long), LOG_PRECISION, "loggamma", (1, rate), 4, *labels, reported=precision)


_SD = {"sd": _precision()}
_RHO = Slot(
    ("rho", "logit lag one correlation"),
    Internal(CORRELATION),
    "normal",
    (0, 0.15),
    2,
    "Rho for {}",
    "Rho_intern for {}",
)
_BYM = {
    "sd[iid]": _precision("prec.unstruct", "log unstructured precision", " (iid component)", 5e-4),
    "sd[spatial]": _precision("prec.spatial", "log spatial precision", " (spatial component)", 5e-4),
}
_BYM2 = {
    "sd": replace(_precision(), prior="pc.prec", param=(1, 0.01)),
    "phi": Slot(("phi", "logit phi"), Internal(SHARE), "pc", (0.5, 0.5), -3, "Phi for {}", "Logit phi for {}"),
}
AR1_MEAN = Slot(("mean",), Internal(REAL), "normal", (0, 1), 0, "Mean for {}", "Mean for {}", fixed=True)
_WALK, _GRAPH = ("cyclic", "scale.model"), ("graph", "scale.model", "adjust.for.con.comp")
_GENERIC = Latent("Generic0 model", builders.generic, _SD, ("Cmatrix", "scale.model"))

LATENT: Mapping[str, Latent] = {
    "iid": Latent("IID model", builders.independent, _SD),
    "iid1d": Latent(
        "IID1D model", builders.independent, {"sd": replace(_precision(), prior="wishart1d", param=(2, 1e-4))}
    ),
    "rw1": Latent("RW1 model", partial(builders.walk, 1), _SD, _WALK, constr=True, ordered=True),
    "rw2": Latent("RW2 model", partial(builders.walk, 2), _SD, _WALK, constr=True, ordered=True),
    "ar1": Latent("AR1 model", builders.autoregression, _SD | {"rho": _RHO}, ("cyclic",), ordered=True),
    "seasonal": Latent("Seasonal model", builders.seasonal, _SD, ("season.length", *_WALK), ordered=True),
    "besag": Latent("Besags ICAR model", builders.besag, _SD, _GRAPH, constr=True),
    "bym": Latent("BYM model", partial(builders.mixed, BYM), _BYM, _GRAPH, constr=True),
    "bym2": Latent("BYM2 model", partial(builders.mixed, BYM2), _BYM2, _GRAPH, constr=True),
    "generic0": _GENERIC,
    "generic": _GENERIC,
    "z": Latent("Z model", builders.design, _SD, ("Z", "Cmatrix")),
}
CORRELATED = ("iid2d", "iid3d", "iid4d", "iid5d", "iidkd")  # whose entry depends on the block's size

_GROUP_RHO = replace(
    _RHO, keys=("rho", "logit correlation"), label="GroupRho for {}", internal_label="Group rho_intern for {}"
)
_GROUP_SD = {
    "group_sd": replace(
        _precision(), initial=0, fixed=True, label="GroupPrec for {}", internal_label="Group prec_intern for {}"
    )
}
GROUPS: Mapping[str, Latent] = {
    "exchangeable": Latent(
        "exchangeable", builders.exchangeable, {"group_rho": replace(_GROUP_RHO, param=(0, 0.2), initial=1)}
    ),
    "ar1": replace(LATENT["ar1"], slots={"group_rho": _GROUP_RHO}),
    **{name: replace(LATENT[name], slots=_GROUP_SD) for name in ("iid", "rw1", "rw2", "besag")},
}


def exchangeable_scale(domain: Domain) -> Internal:
    """Zero on it is no correlation."""
    return Internal(domain, shift=-math.log(-domain.low))


def correlated_slots(size: int) -> dict[str, Slot]:
    """Of `iid2d` to `iid5d`. The first one states the Wishart prior of all."""
    slots = {
        f"sd[{j}]": replace(_precision(f"prec{j}", f"log precision{j}", f" (component {j})"), prior="none", param=())
        for j in range(1, size + 1)
    }
    for i, j in combinations(range(1, size + 1), 2):
        pair, labels = f"{i}{j}" * (size > 2), (f"Rho{i}:{j} for {{}}", f"Rho_internal{i}:{j} for {{}}")
        keys = f"cor{pair}", f"logit correlation{pair}"
        slots[f"rho[{i},{j}]"] = Slot(keys, Internal(CORRELATION), "none", (), 4 * (size == 2), *labels)
    return slots
