"""Every argument and control that R-INLA has, and what becomes of it here."""

from collections.abc import Iterable, Mapping
from typing import Any

from jointinla.compiler.fields.catalogue import CORRELATED, LATENT
from jointinla.errors import ArgumentError, some, suggest

USED, STEERS, UNSUPPORTED = "used", "only steers R-INLA's process", "not supported"


def _table(used: str = "", steers: str = "", unsupported: str = "") -> dict[str, str]:
    kinds = {USED: used, STEERS: steers, UNSUPPORTED: unsupported}
    return {name: status for status, names in kinds.items() for name in names.split()}


POSITIONAL = "formula family contrasts data quantiles E offset scale weights Ntrials".split()  # noqa: SIM905
PER_ROW = ("E", "offset", "scale", "Ntrials")  # these are looked up in the data

NAMES = {
    "inla": _table(
        "formula family data quantiles E offset scale Ntrials lincomb control.compute control.predictor control.family "
        "control.inla control.fixed control.mode control.hazard control.expert control.lincomb",
        "verbose silent debug keep working.directory num.threads blas.num.threads inla.call inla.arg inla.mode safe "
        "only.hyperparam control.pardiso control.stiles control.taucs control.numa .parent.frame",
        "contrasts weights strata lp.scale link.covariates selection control.update control.lp.scale",
    ),
    "control.fixed": _table(
        "mean prec mean.intercept prec.intercept expand.factor.strategy remove.names correlation.matrix",
        "compute",
        "cdf quantiles",
    ),
    "control.compute": _table(
        "dic waic cpo po mlik config return.marginals return.marginals.predictor",
        "openmp.strategy smtp internal.opt save.memory hyperpar",
        "residuals q graph gdensity likelihood.info control.gcpo",
    ),
    "control.predictor": _table("A link", "compute precision", "cdf quantiles cross hyper initial fixed prior param"),
    "control.mode": _table("theta result restart fixed", "x"),
    "control.hazard": _table(
        "model hyper initial fixed prior param constr diagonal n.intervals cutpoints strata.name scale.model"
    ),
    "control.inla": _table(
        "int.strategy lincomb.derived.correlation.matrix",
        "strategy control.vb h dz diff.logdens tolerance tolerance.f tolerance.g tolerance.x tolerance.step cmin "
        "restart optimiser optimise.strategy verbose reordering interpolator fast linear.correction force.diagonal "
        "print.joint.hyper skip.configurations adjust.weights cpo.diff npoints cutoff adapt.hessian.mode "
        "adapt.hessian.max.trials adapt.hessian.scale adaptive.max huge step.len step.factor stencil diagonal "
        "numint.maxfeval numint.relerr numint.abserr b.strategy global.node.factor global.node.degree stupid.search "
        "stupid.search.max.iter stupid.search.factor num.gradient num.hessian use.directions constr.marginal.diagonal "
        "improved.simplified.laplace parallel.linesearch compute.initial.values hessian.correct.skewness.only correct "
        "correct.factor lincomb.derived.only",
        "int.design mode.known",
    ),
    "control.expert": _table(
        "", "disable.gaussian.check dot.product.gain opt.solve", "cpo.manual cpo.idx jp globalconstr"
    ),
    "control.lincomb": _table("", "precision verbose"),
}
F_ARGUMENTS = _table(
    "model copy of same.as range precision n values order replicate nrep group ngroup control.group hyper initial "
    "fixed prior param constr extraconstr diagonal rankdef cyclic scale.model season.length graph Cmatrix Z "
    "adjust.for.con.comp mean.linear prec.linear",
    "compute vb.correct debug",
    "nrow ncol nu bvalue spde.prefix spde2.prefix spde3.prefix rgeneric cgeneric scale strata args.slm args.ar1c "
    "args.intslope control.scopy locations A.local correct cdf quantiles",
)
MODELS = {name: latent.description for name, latent in LATENT.items()}  # as a summary describes them
MODELS |= {name: f"{name.upper()} model" for name in CORRELATED} | {"linear": "Linear", "copy": "Copy"}

COMPUTE = dict.fromkeys(["dic", "waic", "cpo", "po", "config", "return.marginals.predictor"], False)
COMPUTE |= dict.fromkeys(["mlik", "return.marginals"], True)


def spelled(name: str, known: Iterable[str]) -> str:
    """R's spelling of a name that may have underscores for dots."""
    return name if name in known else name.replace("_", ".")


def checked(owner: str, given: Any, table: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The entries of a list under R's names, without those that are NULL."""
    table = NAMES[owner] if table is None else table
    if given is None or (isinstance(given, list | tuple) and not given):
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise ArgumentError(f"{owner} must be a list whose entries all have names, or a dict.")
    found: dict[str, Any] = {}
    for written, value in given.items():
        if (name := spelled(written, table)) not in table:
            raise ArgumentError(f"{owner} has no argument {written!r}. {suggest(name, table)}")
        if name in found:
            raise ArgumentError(f"{owner} is given {name!r} twice.")
        if table[name] == UNSUPPORTED and not (value is None or value is False):
            used = [own for own, status in table.items() if status == USED]
            instead = f"Those that are: {some(used, 30)}." if used else "Remove it."
            raise ArgumentError(f"The argument {name!r} of {owner} is not supported. {instead}")
        found[name] = value
    return {name: value for name, value in found.items() if value is not None}


def completed(name: str) -> str:
    """The argument of `inla()` that a name stands for: as in R, any start that fits only one."""
    if spelled(name, NAMES["inla"]) in NAMES["inla"]:
        return spelled(name, NAMES["inla"])
    if len(fitting := [own for own in NAMES["inla"] if own.startswith(name.replace("_", "."))]) > 1:
        raise ArgumentError(f"The argument {name!r} of inla could be any of {some(fitting, 20)}. Write it out.")
    return fitting[0] if fitting else name
