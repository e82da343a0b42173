"""The quadrature over subjects against dense grids, and its gradient against differences."""

import dense
import numpy as np
import pytest
from mixed_models import MODELS, around, build

from jointinla.engines.field import GaussianField
from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.marginal import Marginal


def finest(name):
    marginal = Marginal.if_small(GaussianField(build(name)))
    return marginal.at_levels(marginal.top), around(marginal.initial())


def tolerance(name):
    """Above three dimensions, scattered points take the place of a grid."""
    return 1e-2 if MODELS[name][2] > 3 else 1e-5


@pytest.mark.parametrize("name", MODELS)
def test_density_and_effects_equal_dense_integration(name):
    marginal, thetas = finest(name)
    model, close = marginal.model, tolerance(name)
    assert marginal.rank.max() == MODELS[name][2]
    log_density, effects = marginal.log_density(thetas), marginal.effects(thetas)
    jacobian = np.linalg.slogdet(model.coefficients.basis)[1]
    for j, coefficients in enumerate(marginal.drawn_coefficients(thetas).T):
        total, mean, variance = dense.Joint(model, thetas[: len(model.hyperparameters), j]).given(coefficients)
        assert log_density[j] == pytest.approx(total + jacobian, abs=close)
        assert (effects.mean[:, j] - mean) / np.sqrt(variance) == pytest.approx(0, abs=3 * close)
        assert effects.variance[:, j] == pytest.approx(variance, rel=3 * close)


@pytest.mark.parametrize("name", MODELS)
def test_gradient_equals_differences(name):
    marginal, thetas = finest(name)
    log_density, slope = marginal.gradient(thetas)
    assert log_density == pytest.approx(marginal.log_density(thetas))
    expected = dense.differences(marginal.log_density, thetas, 1e-4)
    assert slope == pytest.approx(expected, abs=10 * tolerance(name))


def test_the_censored_model_has_all_kinds_of_rows_in_one_subject():
    assert {0, 5, 10} <= set(build("censored").outcomes[0].response[-19:])


def test_a_theta_that_overflows_gets_no_mass_and_spoils_no_other():
    marginal, thetas = finest("joint")
    before = marginal.log_density(thetas)
    thetas[:, 1] = -800
    log_density, slope = marginal.gradient(thetas)
    assert log_density.tolist() == [pytest.approx(before[0]), -np.inf]
    assert np.isfinite(slope).all()


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("level", [rules.NEARLY_NORMAL, rules.SKEWED, 4])
def test_every_rule_is_exact_for_a_normal_law(dimensions, level):
    for variant in (0, rules.VARIANTS - 1):
        z, log_weights = np.split(rules.table(dimensions, level, variant), [dimensions], axis=1)
        weights, padded = np.exp(log_weights[:, 0] - np.sum(z * z, axis=1) / 2), np.vstack([z.T, np.ones(len(z))])
        assert padded * weights @ padded.T == pytest.approx(np.eye(dimensions + 1), abs=1e-10)
