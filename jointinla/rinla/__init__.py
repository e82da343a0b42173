"""The R-INLA door: its call, its tables and its helpers. See docs/porting.md."""

from jointinla.rinla import helpers, marginals
from jointinla.rinla.calls import inla, run
from jointinla.rinla.helpers import *  # noqa: F403
from jointinla.rinla.marginals import *  # noqa: F403
from jointinla.rinla.results import Result, samples
from jointinla.rinla.results.samples import *  # noqa: F403
from jointinla.rinla.support import supported

__all__ = ["Result", "inla", "run", "supported"]
__all__ += helpers.__all__
__all__ += marginals.__all__
__all__ += samples.__all__
