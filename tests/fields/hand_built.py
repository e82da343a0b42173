"""Models of one outcome with an intercept and some fields, put together without a formula."""

import numpy as np
from scipy import sparse

from jointinla.model.fields import Field
from jointinla.model.model import Coefficients, Model, Outcome, Part
from jointinla.model.parameters import Parameter, Scalar
from jointinla.model.priors import Exponential


def sd(label, start=0.5, held=None):
    return Scalar(Parameter(label, "sd", "y", label), Exponential(1.0), start, held)


def one_outcome(family, y, terms, scalars):
    """`terms` are pairs of a margin and each row's node. The family's parameters are the first scalars."""
    rows, fields, designs = np.arange(len(y)), [], [sparse.csr_array(np.ones((len(y), 1)))]
    for margin, index in terms:
        fields.append(Field(sum(own.shape[1] for own in designs), margin))
        designs.append(sparse.csr_array((np.ones(len(y)), (rows, index)), (len(y), margin.size)))
    design = sparse.hstack(designs, format="csr")
    flat = Part((), sparse.csr_array((0, design.shape[1])), np.zeros(0))
    intercept = Parameter("y~Intercept", "fixed", "y", "Intercept")
    coefficients = Coefficients((intercept,), np.eye(1), {(): family.working(y).mean(keepdims=True)}, (flat,), 0.0)
    outcome = Outcome("y", family, y, (Part((), design, np.zeros(len(y))),), tuple(range(len(family.parameters))))
    return Model((outcome,), coefficients, (), tuple(scalars), tuple(fields))


def lattice(side):
    line = sparse.diags_array([np.ones(side - 1)] * 2, offsets=[-1, 1])
    return sparse.csr_array(sparse.kronsum(line, line))
