"""How R-INLA names, states and reports one hyperparameter."""

from collections.abc import Callable
from dataclasses import dataclass

from jointinla.algebra.arrays import Array
from jointinla.model.domains import Internal


@dataclass(frozen=True)
class Slot:
    """In the labels, `{}` stands for a term's name."""

    keys: tuple[str, ...]  # in `hyper=`, beside `thetaN`: the short name first
    scale: Internal  # from our own parameter to R-INLA's internal one
    prior: str
    param: tuple[float, ...]
    initial: float
    label: str
    internal_label: str
    fixed: bool = False
    reported: Callable[[Array], Array] | None = None  # from our own parameter to the row of `label`, unless they agree


def precision(sd: Array) -> Array:
    return sd**-2.0
