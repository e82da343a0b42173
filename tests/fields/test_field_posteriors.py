"""The engine on models with fields, against dense algebra and importance sampling."""

import pickle

import numpy as np
import pytest
from hand_built import lattice, one_outcome, sd
from scipy import linalg, sparse, stats
from scipy.special import gammaln, logsumexp

import jointinla as ji
from jointinla.engines.field import GaussianField
from jointinla.engines.laplace import Laplace
from jointinla.engines.sites.influence import influences
from jointinla.engines.sites.step import SiteLaplace
from jointinla.model import fields
from jointinla.model.domains import CORRELATION
from jointinla.model.fields import Margin
from jointinla.model.parameters import Parameter, Scalar
from jointinla.model.priors import Normal

RNG = np.random.default_rng(0)
WALK, REGION = RNG.integers(12, size=60), RNG.integers(16, size=60)  # the second component has no data
Y = np.sin(WALK / 2) + RNG.normal(size=60)
TWO_COMPONENTS = sparse.block_diag([lattice(4), lattice(2)], format="csr")
EXTRA = sparse.csr_array(RNG.normal(size=(2, 12)))


def confounded():
    """Each field's level is confounded with the other's and with the flat intercept: only constraints part them."""
    walk, graph = fields.random_walk(np.arange(12.0) ** 1.3, 2), fields.besag(TWO_COMPONENTS, scaled=True)
    terms = [(Margin(walk, [1], walk.sums()), WALK), (Margin(graph, [2], graph.sums()), REGION)]
    return one_outcome(ji.Gaussian(), Y, terms, [sd("sigma"), sd("walk", 0.1), sd("graph")])


def shifted():
    rho = Scalar(Parameter("rho", "field", "y", "rho", CORRELATION), Normal(0, 1), 0.0)
    terms = [(Margin(fields.AR1(12), [1, 2], EXTRA, np.array([0.5, -1.0])), WALK)]
    return one_outcome(ji.Gaussian(), Y, terms, [sd("sigma"), sd("walk"), rho])


def dense_prior(model, theta):
    """In the user's nodes: a point and a basis of the space that the constraints leave, and the prior's precision."""
    values, blocks, rows, targets = model.scalar_values(theta[:, None]), [np.zeros((1, 1))], [np.zeros((0, 1))], []
    for field in model.fields:
        back, weights = field.basis(inverse=True), field.main.weights(field.main.own(values))[:, 0]
        blocks.append(
            sum(w * (back.T @ own @ back).toarray() for w, own in zip(weights, field.main.matrices, strict=True))
        )
        rows.append(field.main.rows.toarray())
        targets += list(field.main.targets)
    rows = linalg.block_diag(*rows)
    return np.linalg.pinv(rows) @ targets, linalg.null_space(rows), linalg.block_diag(*blocks)


def dense_posterior(model, theta):
    centre, within, precision = dense_prior(model, theta)
    sigma, design = model.scalar_values(theta[:, None])[0, 0], model.outcomes[0].parts[0].design.toarray()
    sizes, axes = np.linalg.eigh(within.T @ precision @ within)
    sizes, axes = sizes[sizes > 1e-9], axes[:, sizes > 1e-9]
    centre = centre - within @ axes @ (axes.T @ within.T @ precision @ centre / sizes)  # the prior's mean
    design_within = design @ within / sigma
    covariance = np.linalg.inv(within.T @ precision @ within + design_within.T @ design_within)
    step = covariance @ design_within.T @ (Y - design @ centre) / sigma
    mean = centre + within @ step
    joint = stats.norm(design @ mean, sigma).logpdf(Y).sum() + np.log(sizes / (2 * np.pi)).sum() / 2
    joint -= step @ within.T @ precision @ within @ step / 2
    return joint + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2, mean, within @ covariance @ within.T


@pytest.mark.parametrize("library", ["lanes", "qdldl", "cholmod"])
@pytest.mark.parametrize("make", [confounded, shifted])
def test_constrained_fields_equal_dense_algebra(make, library, factoriser):
    factoriser(library)
    model, thetas = make(), np.random.default_rng(1).normal(0, 0.6, (3, 2))
    laplace = pickle.loads(pickle.dumps(Laplace(GaussianField(model))))
    (log_density, intercept), effects = laplace.coefficients(thetas), laplace.effects(thetas)
    values = model.scalar_values(thetas)
    log_density -= sum(scalar.log_prior(own)[0] for scalar, own in zip(model.scalars, values, strict=True))
    for j, theta in enumerate(thetas.T):
        expected, mean, covariance = dense_posterior(model, theta)
        assert log_density[j] == pytest.approx(expected, abs=1e-7)
        assert np.append(intercept.mean[:, j], effects.mean[:, j]) == pytest.approx(mean, abs=1e-8)
        assert np.append(intercept.variance[:, j], effects.variance[:, j]) == pytest.approx(np.diag(covariance))

    steps = 1e-4 * np.eye(3)
    differences = (laplace.log_density(theta[:, None] + steps) - laplace.log_density(theta[:, None] - steps)) / 2e-4
    assert laplace.gradient(theta[:, None])[1][:, 0] == pytest.approx(differences, rel=1e-5, abs=1e-5)

    draws = laplace.draw(np.repeat(theta[:, None], 4000, axis=1), np.random.default_rng(0)) - mean[:, None]
    sizes, axes = np.linalg.eigh(covariance)
    assert np.abs(axes[:, sizes < 1e-10].T @ draws).max() < 1e-8
    whitened = (axes[:, sizes > 1e-10] / np.sqrt(sizes[sizes > 1e-10])).T @ draws
    np.testing.assert_allclose(whitened @ whitened.T / 4000, np.eye(len(whitened)), atol=0.09)


def test_a_long_smooth_walk_keeps_its_digits():
    """Its plain precision has a condition number above 1e17. The limit of a tiny sd is a straight line."""
    size = 20_000
    y = np.random.default_rng(0).normal(np.linspace(0, 1, size), 1)
    walk = fields.random_walk(np.arange(size) * 1.0, 2, scaled=True)
    scalars = [sd("sigma", held=1.0), sd("walk", held=5e-4)]
    model = one_outcome(ji.Gaussian(), y, [(Margin(walk, [1], walk.sums()), np.arange(size))], scalars)
    mean, variance, _ = Laplace(GaussianField(model)).effects(np.zeros((0, 1)))
    line = np.arange(size) - (size - 1) / 2
    line /= np.linalg.norm(line)
    assert mean[:, 0] == pytest.approx(line * (line @ y), abs=2e-4)
    assert variance[:, 0] == pytest.approx(line**2, abs=2e-6)


def test_small_counts_on_a_graph_match_importance_sampling():
    rng, graph = np.random.default_rng(2), fields.besag(lattice(3), scaled=True)
    y = rng.poisson(np.exp(0.3 + np.linspace(-1.5, 1.5, 9))) * 1.0
    model = one_outcome(ji.Poisson(), y, [(Margin(graph, [0], graph.sums()), np.arange(9))], [sd("graph")])
    posterior = ji.INLA().fit(model, lambda stage: None)

    # The sd and the standardised field are drawn from their priors, and the flat intercept is integrated exactly.
    sizes, axes = np.linalg.eigh(graph.matrices[0].toarray())
    spread = rng.exponential(size=1_000_000)
    field = axes[:, 1:] / np.sqrt(sizes[1:]) @ rng.standard_normal((8, len(spread))) * spread
    logs = y @ field + gammaln(y.sum()) - y.sum() * logsumexp(field, axis=0) - gammaln(y + 1).sum()
    weights = np.exp(logs - logsumexp(logs))
    assert posterior.log_evidence == pytest.approx(logsumexp(logs) - np.log(len(spread)), abs=0.05)
    mean, own = spread @ weights, model.values(posterior.draws.theta)[0] @ posterior.draws.weights
    assert abs(own - mean) < 0.1 * np.sqrt((spread - mean) ** 2 @ weights)
    found = posterior.conditional.effects(posterior.points.matched(256))
    mean = field @ weights
    true_sd = np.sqrt((field - mean[:, None]) ** 2 @ weights)
    assert np.abs((found.mean.mean(axis=1) - mean) / true_sd).max() < 0.1
    assert np.sqrt(found.variance.mean(axis=1) + found.mean.var(axis=1)) == pytest.approx(true_sd, rel=0.1)


def test_a_field_has_the_covariances_of_nudging_one_node_at_a_time():
    rng, ring = np.random.default_rng(0), np.roll(np.eye(9), 1, axis=0)
    data = {"region": np.arange(27) % 9 + 1, "x": rng.poisson(2, 27), "y": rng.poisson(1, 27)}
    formula = "x ~ f(region, model='bym2', graph=W); y ~ f(copy='x', scaled=True)"
    laplace = SiteLaplace(
        GaussianField(ji.build(formula, data, family="poisson", env={"W": ring + ring.T}).model), "auto"
    )
    system = laplace.system(laplace.initial()[:, None] + [0, 0.4])
    sites, field = laplace.fit_sites(system).sites, slice(2, laplace.model.nodes)
    (together,) = influences(system, sites, field, colours=2)
    each = np.array([own.moves for own in influences(system, sites, field, colours=18)])
    np.testing.assert_allclose(together.moves, each[together.sums.tocoo().row, together.rows], atol=1e-8)
