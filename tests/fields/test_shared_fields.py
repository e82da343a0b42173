"""Quadrature with a field among the shared nodes, against the exact route for the same Gaussian model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jointinla as ji
from jointinla.engines.field import GaussianField
from jointinla.engines.inla import routes
from jointinla.engines.laplace import Laplace
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.results.fit import Fit


class Disguised(ji.Gaussian):
    """With a density of its own, the engine cannot know it for normal."""

    def log_density(self, *arguments):
        return super().log_density(*arguments)


@pytest.fixture(scope="module", params=['f(t, model="rw2")', 'f(t, model="ar1")', "f(t)"])
def pair(request):
    rng, (subject, t) = np.random.default_rng(0), np.divmod(np.arange(30 * 6), 6)
    data = pd.DataFrame({"id": subject, "t": t, "y": rng.normal(size=30)[subject] + rng.normal(np.sin(t), 0.7)})
    compiled = ji.build(f"y ~ f(id) + {request.param}", data)
    model, exact = compiled.model, Laplace(GaussianField(compiled.model))
    theta = ji.INLA().fit(model, lambda stage: None).mode[:, None]
    nodes = np.append(exact.coefficients(theta)[1].mean, exact.effects(theta).mean)
    disguised = replace(model, outcomes=(replace(model.outcomes[0], family=Disguised()),))
    marginal = Marginal.sharing(GaussianField(disguised))
    return compiled, marginal.charted(theta[:, 0], nodes[marginal.blocks.shared])


def test_the_gradient_in_whitened_coordinates_equals_differences(pair):
    marginal = pair[1].at_levels(pair[1].levels + 3)
    state = marginal.initial()[:, None] + np.random.default_rng(1).normal(0, 0.3, (len(marginal.initial()), 1))
    steps = 1e-4 * np.eye(len(state))
    differences = (marginal.log_density(state + steps) - marginal.log_density(state - steps)) / 2e-4
    assert marginal.gradient(state)[1][:, 0] == pytest.approx(differences, rel=1e-3, abs=1e-3)


def test_the_posterior_and_the_evidence_equal_the_exact_ones(pair):
    compiled, marginal = pair
    found, exact = routes.by_quadrature(marginal, lambda stage: None), ji.INLA().fit(compiled.model, lambda stage: None)
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=0.05)
    for table in (Fit.summary, lambda fit: fit.random):
        ours, truth = (table(Fit(compiled, posterior)) for posterior in (found, exact))
        assert ((ours["mean"] - truth["mean"]).abs() / truth["sd"]).max() < 0.1
        assert (ours["sd"] / truth["sd"] - 1).abs().max() < 0.1
