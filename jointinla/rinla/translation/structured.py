"""Terms whose nodes depend on each other: through time or space, a group, or a constraint."""

from dataclasses import dataclass

from scipy import sparse

from jointinla.compiler.fields.shape import Shape
from jointinla.rinla.translation.terms import Nodes, Written, extents, met_ids

_PLACING = ("group", "ngroup", "replicate", "nrep")


@dataclass(frozen=True, eq=False)
class Structured:
    term: Written
    nodes: Nodes
    shape: Shape

    def design(self, start: int, width: int) -> sparse.csr_array:
        """From the model's nodes to R-INLA's."""
        own = self.shape.reported()
        return sparse.csr_array((own.data, own.indices + start, own.indptr), (own.shape[0], width))


def read_structured(term: Written) -> Structured:
    arguments = {name: value for name, value in term.arguments.items() if name not in _PLACING}
    (groups, replicates), grouped = extents(term), {"group", "ngroup"} & {*term.arguments}
    shape = Shape(term, term.model, arguments, met_ids(term), groups if grouped else None, replicates)
    nodes = Nodes.of(term, shape.ids, shape.numbered)
    if groups > shape.groups:
        raise term.error(f"group= goes up to {groups}, but the graph of control.group has {shape.groups} nodes.")
    return Structured(term, Nodes(nodes.ids, nodes.listed, shape.groups, replicates), shape)
