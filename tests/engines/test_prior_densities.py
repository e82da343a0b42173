"""Prior densities against SciPy's, with numerical Jacobians."""

import dense
import numpy as np
import pytest
from cohorts import cohort
from scipy import stats

import jointinla as ji
from jointinla.compiler.priors import PRIORS
from jointinla.model.priors import positive_log_density

LAWS = [
    ("normal", (1, 2), stats.norm(1, 2)),
    ("student_t", (4, -1, 2), stats.t(4, -1, 2)),
    ("cauchy", (1, 2), stats.cauchy(1, 2)),
    ("half_normal", (2,), stats.halfnorm(0, 2)),
    ("half_cauchy", (2,), stats.halfcauchy(0, 2)),
    ("lognormal", (0.5, 2), stats.lognorm(2, 0, np.exp(0.5))),
    ("gamma", (3, 2), stats.gamma(3, 0, 0.5)),
    ("exponential", (4,), stats.expon(0, 0.25)),
    ("precision_gamma", (3, 2), stats.gengamma(3, -2, 0, np.sqrt(2))),
]


@pytest.mark.parametrize(("name", "arguments", "law"), LAWS)
def test_density_of_a_log_sd(name, arguments, law):
    def expected(log):
        return law.logpdf(np.exp(log[0])) + log[0] - law.logsf(0)

    log = np.array([[-1.5, 0.1, 1.2]])
    density, slope = positive_log_density(PRIORS[name](*arguments), np.exp(log[0]))
    assert density == pytest.approx(expected(log))
    assert slope == pytest.approx(dense.differences(expected, log)[0], rel=1e-6)


def block_prior(formula, **options):
    """The log density of a block's sds and correlations, as the engine has it, and their values."""
    model = ji.build(formula, cohort(9, 4, [1, 0.3] * 3), **options).model
    theta = np.random.default_rng(2).normal(0, 0.5, len(model.hyperparameters))
    ((block, own),) = model.by_block(theta[:, None])
    sigmas = model.scalar_values(theta[:, None])
    of_sigmas = sum(scalar.log_prior(value)[0][0] for scalar, value in zip(model.scalars, sigmas, strict=True))
    jacobian = dense.differences(block.values, own)[:, :, 0]
    return dense.hyperprior(model, theta) - of_sigmas - np.linalg.slogdet(jacobian)[1], block.values(own)[:, 0]


def correlation_matrix(values):
    return np.array([[1, values[0], values[1]], [values[0], 1, values[2]], [values[1], values[2], 1]])


def test_wishart_on_the_precision_is_inverse_wishart_on_the_covariance():
    found, values = block_prior("c(y1, y2, y3) ~ f(id, t, param=c(6, 2, 3, 4, 0.5, 0.2, -0.3))")
    sds, scale = values[:3], [[2, 0.5, 0.2], [0.5, 3, -0.3], [0.2, -0.3, 4]]
    covariance = correlation_matrix(values[3:]) * np.outer(sds, sds)
    assert found == pytest.approx(stats.invwishart(6, scale).logpdf(covariance) + np.log(8 * np.prod(sds) ** 3))


def test_lkj_with_eta_1_is_uniform_on_correlation_matrices():
    found, values = block_prior("c(y1, y2, y3) ~ f(id)", priors={"sd(*": "exponential(2)"})
    volume = np.pi**2 / 2  # of the 3 by 3 correlation matrices
    assert found == pytest.approx(stats.expon(0, 0.5).logpdf(values[:3]).sum() - np.log(volume))


def test_lkj_on_one_correlation_is_a_beta_law():
    found, values = block_prior("c(y1, y2) ~ f(id)", priors={"sd(*": "exponential(2)", "cor(*": "lkj(3)"})
    assert found == pytest.approx(
        stats.expon(0, 0.5).logpdf(values[:2]).sum() + stats.beta(3, 3, -1, 2).logpdf(values[2])
    )
