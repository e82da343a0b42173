"""What the door supports, read from the tables that the translation itself uses."""

import pandas as pd

from jointinla.compiler.fields.catalogue import GROUPS
from jointinla.compiler.rinla_priors import RINLA_PRIORS
from jointinla.model.links import LINKS
from jointinla.rinla.translation.likelihoods import LIKELIHOODS
from jointinla.rinla.translation.names import F_ARGUMENTS, MODELS, NAMES, USED


def supported() -> pd.DataFrame:
    """A row for each of R-INLA's names that the door knows: its `place`, its `name` and its `status`."""
    choices = {
        "family": LIKELIHOODS,
        "link": LINKS,
        "model": MODELS,
        "model of control.group": GROUPS,
        "prior": [*RINLA_PRIORS, "pc", *(f"wishart{size}d" for size in "2345k")],
    }
    tables = {place: dict.fromkeys(names, USED) for place, names in choices.items()} | {"f": F_ARGUMENTS} | NAMES
    rows = [(place, name, status) for place, table in tables.items() for name, status in table.items()]
    return pd.DataFrame(rows, columns=["place", "name", "status"])
