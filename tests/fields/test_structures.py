"""Each latent structure's precision, constraints and normalising constant, against dense algebra."""

import numpy as np
import pytest
from scipy import integrate, linalg, sparse, stats
from scipy.special import expit

from jointinla.model import fields
from jointinla.model.covariance_priors import Wishart
from jointinla.model.fields import Field, Margin
from jointinla.model.parameters import Parameter, Scalar
from jointinla.model.priors import Flat

UNEVEN = np.array([0.0, 0.4, 1.5, 1.7, 3.0, 3.2, 4.9, 6.0, 6.1, 8.0])
EDGES = [(0, 1), (1, 2), (2, 0), (2, 3), (4, 5), (5, 6)]  # two components, and region 7 alone
GRAPH = np.zeros((8, 8))
for a, b in EDGES:
    GRAPH[a, b] = GRAPH[b, a] = 1
LAPLACIAN = np.diag(GRAPH.sum(axis=1)) - GRAPH


def scaled(matrix):
    return matrix * stats.gmean(np.diag(np.linalg.pinv(matrix, hermitian=True, rtol=1e-12)))


SCALED_GRAPH = linalg.block_diag(scaled(LAPLACIAN[:4, :4]), scaled(LAPLACIAN[4:7, 4:7]), 1)


def walk(size, order, cyclic=False):
    steps = np.eye(size)
    for _ in range(order):
        steps = np.roll(steps, -1, axis=0) - steps if cyclic else np.diff(steps, axis=0)
    return steps.T @ steps


def uneven_walk(order):
    gaps = np.diff(UNEVEN)
    slopes = np.diff(np.eye(len(UNEVEN)), axis=0) / gaps[:, None]
    if order == 1:
        return slopes.T @ np.diag(gaps) @ slopes
    return np.diff(slopes, axis=0).T @ np.diag(2 / (gaps[1:] + gaps[:-1])) @ np.diff(slopes, axis=0)


def season(size, length, cyclic=False):
    sums = np.array([np.roll(np.arange(size) < length, j) for j in range(size if cyclic else size - length + 1)]) * 1.0
    return sums.T @ sums


def mixed(total_given_part, weight, spatial):
    """Of (total, u), where the total is normal about `weight * u`."""
    residual = np.hstack([np.eye(8), -weight * np.eye(8)])
    return residual.T @ residual / total_given_part + linalg.block_diag(0 * spatial, spatial)


def correlated(a, b, rho):
    return np.kron(np.linalg.inv([[a * a, rho * a * b], [rho * a * b, b * b]]), np.eye(4))


def circulant(sd, rho):
    return linalg.circulant([1 + rho * rho, -rho, 0, 0, 0, 0, -rho]) / (sd * sd * (1 - rho * rho))


def graph(**options):
    return fields.besag(sparse.csr_array(GRAPH), **options)


WISHART = Wishart(4, np.array([[1.0, 0.3], [0.3, 2.0]]))
CASES = {  # the structure, its parameters, and its precision written out
    "iid": (lambda: fields.generic(sparse.eye_array(6)), [0.7], lambda sd: np.eye(6) / sd**2),
    "rw1": (lambda: fields.random_walk(np.arange(9) * 2.0, 1), [0.7], lambda sd: walk(9, 1) / 2 / sd**2),
    "rw2": (lambda: fields.random_walk(np.arange(9) * 2.0, 2), [0.7], lambda sd: walk(9, 2) / 8 / sd**2),
    "long rw2": (lambda: fields.random_walk(np.arange(160.0), 2), [0.7], lambda sd: walk(160, 2) / sd**2),
    "uneven rw1": (lambda: fields.random_walk(UNEVEN, 1), [0.7], lambda sd: uneven_walk(1) / sd**2),
    "uneven rw2": (lambda: fields.random_walk(UNEVEN, 2), [0.7], lambda sd: uneven_walk(2) / sd**2),
    "cyclic rw1": (lambda: fields.random_walk(np.arange(9.0), 1, True), [2.0], lambda sd: walk(9, 1, True) / sd**2),
    "cyclic rw2": (lambda: fields.random_walk(np.arange(9.0), 2, True), [2.0], lambda sd: walk(9, 2, True) / sd**2),
    "scaled rw2": (
        lambda: fields.random_walk(np.arange(9) * 3.0, 2, scaled=True),
        [0.7],
        lambda sd: scaled(walk(9, 2)) / sd**2,
    ),
    "seasonal": (lambda: fields.seasonal(11, 4), [0.7], lambda sd: season(11, 4) / sd**2),
    "cyclic seasonal": (lambda: fields.seasonal(10, 4, True), [0.7], lambda sd: season(10, 4, True) / sd**2),
    "besag": (graph, [0.7], lambda sd: LAPLACIAN / sd**2),
    "scaled besag": (lambda: graph(scaled=True), [0.7], lambda sd: SCALED_GRAPH / sd**2),
    "singular generic": (lambda: fields.generic(sparse.csr_array(walk(9, 2))), [0.7], lambda sd: walk(9, 2) / sd**2),
    "ar1": (
        lambda: fields.AR1(7),
        [0.7, -0.6],
        lambda sd, rho: np.linalg.inv(sd**2 * linalg.toeplitz(rho ** np.arange(7))),
    ),
    "cyclic ar1": (lambda: fields.AR1(7, cyclic=True), [0.7, 0.8], circulant),
    "exchangeable": (
        lambda: fields.Exchangeable(5),
        [0.7, -0.2],
        lambda sd, rho: np.linalg.inv(sd**2 * (rho + (1 - rho) * np.eye(5))),
    ),
    "bym": (lambda: fields.BYM(graph(scaled=True)), [0.7, 1.6], lambda v, u: mixed(v * v, 1, SCALED_GRAPH / u**2)),
    "bym2": (
        lambda: fields.BYM2(graph(scaled=True)),
        [0.7, 0.3],
        lambda sd, phi: mixed(sd * sd * (1 - phi), sd * np.sqrt(phi), SCALED_GRAPH),
    ),
    "correlated": (lambda: fields.Correlated(2, 4, WISHART), [0.7, 1.6, -0.4], correlated),
}


def precision_and_constant(field, values):
    """As the field states them, on the user's nodes."""
    values = np.array(values)[:, None]
    forms, density = field.forms(), field.density(values, [])
    half = sparse.coo_array((forms.value * density.weights[forms.index, 0], (forms.row, forms.column))).toarray()
    back = field.basis(inverse=True).toarray()
    prior = field.main.structure.log_prior(field.main.own(values))
    return back.T @ (half + half.T) / 2 @ back, float((density.log_constant - prior)[0])


def log_mass(precision, rows):
    """The log integral of `exp(-x'Qx / 2) delta(rows @ (x, 1))`, and how many flat directions are left out of it."""
    matrix, targets = rows[:, :-1], -rows[:, -1]
    within, centre = linalg.null_space(matrix), np.linalg.pinv(matrix) @ targets
    sizes, axes = np.linalg.eigh(within.T @ precision @ within)
    kept = sizes > 1e-11 * sizes.max()
    pull = (axes.T @ within.T @ precision @ centre)[kept]
    least = centre @ precision @ centre - pull @ (pull / sizes[kept])
    found = np.log(2 * np.pi / sizes[kept]).sum() - least - np.linalg.slogdet(matrix @ matrix.T)[1]
    return found / 2, int(np.sum(~kept))


def constraints_of(kind, structure):
    if kind == "none":
        return None, None
    if kind == "sums":
        return structure.sums(), None
    extra = np.random.default_rng(1).normal(size=(2, structure.size))
    return sparse.vstack([structure.sums(), extra]), np.append(np.zeros(structure.sums().shape[0]), [0.5, -1])


@pytest.mark.parametrize("kind", ["none", "sums", "extra"])
@pytest.mark.parametrize("name", CASES)
def test_a_structure_has_its_precision_and_integrates_to_one(name, kind):
    make, values, written = CASES[name]
    structure = make()
    margin = Margin(structure, range(len(values)), *constraints_of(kind, structure), vague=3.0)
    plain = Field(0, Margin(structure, range(len(values))))
    np.testing.assert_allclose(precision_and_constant(plain, values)[0], written(*values), atol=1e-8)

    field = Field(0, margin)
    precision, log_constant = precision_and_constant(field, values)
    mass, flat = log_mass(precision, field.constraints().rows.toarray())
    assert flat == 0
    assert log_constant + mass == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("name", ["rw1", "rw2", "uneven rw2", "seasonal", "besag", "singular generic"])
@pytest.mark.parametrize("kind", ["none", "sums"])
def test_a_flat_direction_has_density_one(name, kind):
    make, values, written = CASES[name]
    field = Field(0, Margin(structure := make(), [0], *constraints_of(kind, structure)))
    mass, flat = log_mass(written(*values), field.constraints().rows.toarray())
    assert flat == field.main.flat
    assert precision_and_constant(field, values)[1] + mass == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("group", ["ar1", "exchangeable", "uneven rw2", "scaled besag"])
@pytest.mark.parametrize(("name", "kind"), [("ar1", "none"), ("rw1", "sums"), ("ar1", "extra"), ("bym2", "sums")])
def test_groups_and_replicates_are_kronecker_products(name, kind, group):
    (make, values, written), (make_group, of_group, group_written) = CASES[name], CASES[group]
    both, structure = [*values, *of_group], make()
    margins = Margin(structure, range(len(values))), Margin(make_group(), range(len(values), len(both)))
    expected = np.kron(np.eye(2), np.kron(group_written(*of_group), written(*values)))
    np.testing.assert_allclose(precision_and_constant(Field(0, *margins, 2), both)[0], expected, atol=1e-8)

    main = Margin(structure, range(len(values)), *constraints_of(kind, structure))
    field = Field(0, main, Margin(make_group(), range(len(values), len(both)), vague=3.0), 2)
    precision, log_constant = precision_and_constant(field, both)
    assert log_constant + log_mass(precision, field.constraints().rows.toarray())[0] == pytest.approx(0, abs=1e-6)


def test_a_graph_has_a_sum_for_each_component_of_two_or_more():
    assert graph().sums().toarray().tolist() == [[1, 1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1, 0]]
    assert graph(by_component=False).sums().toarray().tolist() == [[1] * 8]


def test_an_indefinite_matrix_and_repeated_constraints_are_refused():
    with pytest.raises(ValueError, match="semi-definite"):
        fields.generic(sparse.csr_array([[1.0, 2.0], [2.0, 1.0]]))
    with pytest.raises(ValueError, match="repeat"):
        Margin(fields.AR1(3), [0, 1], sparse.csr_array([[1.0, 1, 1], [2, 2, 2]]))


def test_correlated_effects_have_the_wishart_density_in_their_sds_and_correlation():
    a, b, rho = 0.7, 1.6, -0.4
    covariance = np.array([[a * a, rho * a * b], [rho * a * b, b * b]])
    expected = stats.invwishart(4, WISHART.scale).logpdf(covariance) + np.log(4 * (a * b) ** 2)
    assert fields.Correlated(2, 4, WISHART).log_prior(np.array([[a], [b], [rho]]))[0] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "kind"), [("rw2", "sums"), ("bym2", "sums"), ("ar1", "extra"), ("besag", "sums")])
def test_prior_draws_meet_the_constraints_and_have_the_covariance(name, kind):
    make, values, _ = CASES[name]
    field = Field(0, Margin(structure := make(), range(len(values)), *constraints_of(kind, structure), vague=2.0))
    draws = field.draw(np.repeat(np.array(values)[:, None], 20_000, axis=1), np.random.default_rng(0))
    rows = field.constraints().rows.toarray()
    np.testing.assert_allclose(rows[:, :-1] @ draws + rows[:, -1:], 0, atol=1e-9)
    within = linalg.null_space(rows[:, :-1])
    root = np.linalg.cholesky(within.T @ precision_and_constant(field, values)[0] @ within)
    np.testing.assert_allclose(np.cov(root.T @ within.T @ draws), np.eye(len(root)), atol=0.04)


@pytest.mark.parametrize("kind", ["sums", "extra"])
def test_the_gradient_in_the_parameters_matches_wide_differences(kind):
    structure = CASES["bym2"][0]()
    field, values = Field(0, Margin(structure, [0, 1], *constraints_of(kind, structure))), np.array([[0.7], [0.3]])
    kinds = [Parameter("sd", "sd", "y", ""), Parameter("phi", "field", "y", "", fields.PHI)]
    scalars, pull = [Scalar(own, Flat(), 0.5) for own in kinds], np.arange(5.0)[:, None]

    def total(at):
        density = field.density(at, scalars)
        return density.log_constant + (pull * density.weights).sum()

    expected = [(total(values + step[:, None]) - total(values - step[:, None])) / 2e-4 for step in 1e-4 * np.eye(2)]
    np.testing.assert_allclose(field.density(values, scalars).gradient(pull), expected, rtol=1e-5)


def test_the_mixing_prior_is_exponential_in_the_distance_that_eigenvalues_give():
    spread = np.linalg.eigvalsh(np.linalg.pinv(SCALED_GRAPH, hermitian=True, rtol=1e-12)).clip(0)

    def distance(phi):
        return np.sqrt(np.sum(phi * (spread - 1) - np.log1p(phi * (spread - 1))))

    prior, rate = fields.PCMixing(0.5, 2 / 3, graph(scaled=True)), np.log(3) / distance(0.5)
    odds = np.linspace(-16, 12, 4001)
    phi = expit(odds)
    density, slope = prior.log_density(phi)
    below = integrate.cumulative_simpson(np.exp(density) * phi * (1 - phi), x=odds)
    expected = np.expm1(-rate * np.array([distance(own) for own in phi[1:]])) / np.expm1(-rate * distance(phi[-1]))
    np.testing.assert_allclose(below, expected, atol=2e-4)
    np.testing.assert_allclose((slope * phi * (1 - phi))[2000:], np.gradient(density, odds)[2000:], atol=1e-3)
