"""Each latent term of a pasted call, against dense algebra on a grid over its log precision."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import linalg, special, stats

from jointinla import rinla

NODES, GROUPS, ROWS, NOISE = 8, 3, 96, 0.7
RNG = np.random.default_rng(0)
INDEX, GROUP, WEIGHT = np.arange(ROWS) % NODES, np.arange(ROWS) // NODES % GROUPS, RNG.normal(1, 0.5, ROWS)
PLACES = np.array([0, 1, 1.5, 3, 4, 6, 6.5, 9])
EYE, ONES = np.eye(NODES), np.ones((1, NODES))
Y = np.sin(INDEX) + RNG.normal(0, 0.5, (GROUPS, NODES))[GROUP, INDEX] + RNG.normal(0, NOISE, ROWS)
Z, ROOT = RNG.normal(size=(NODES, 3)), RNG.normal(size=(NODES, NODES))


def graph(*edges):
    adjacency = np.zeros((NODES, NODES))
    for a, b in edges:
        adjacency[a, b] = adjacency[b, a] = 1
    return adjacency


JOINED = graph(*((j, j + 1) for j in range(7)), (0, 4), (2, 7))
APART = graph((0, 1), (1, 2), (2, 3), (0, 2), (4, 5), (5, 6), (6, 7))
VARIABLES = {
    "d": {
        "y": Y,
        "i": INDEX + 1,
        "g": GROUP + 1,
        "w": WEIGHT,
        "at": PLACES[INDEX],
        "gap": np.where(GROUP, INDEX + 1, None),
    },
    "h": {"prec": {"prior": "loggamma", "param": [2, 1]}},
    "W": JOINED,
    "apart": APART,
    "Z": Z,
    "C": ROOT @ ROOT.T / NODES + EYE,
}


def square(rows):
    return rows.T @ rows


def laplacian(adjacency):
    return np.diag(adjacency.sum(axis=1)) - adjacency


def scaled(structure):
    return structure * stats.gmean(np.diag(linalg.pinvh(structure)))


def autoregression(size, rho):
    return linalg.inv(linalg.toeplitz(rho ** np.arange(size)))


def held(value):
    return f"list(initial={value}, fixed=TRUE)"


@dataclass
class Term:
    """Its precision is `tau * structure + constant`, and its density has the factor `tau ** (rank / 2)`."""

    structure: np.ndarray
    rank: int
    constraints: np.ndarray | None = None
    targets: float = 0
    constant: np.ndarray | float = 0
    reported: np.ndarray | None = None  # R-INLA's nodes
    rows: np.ndarray | None = None  # from those to the predictor

    def posterior(self, theta):
        """The log evidence but for a constant, and the nodes' means and variances."""
        size = len(self.structure)
        reported = np.eye(size) if self.reported is None else self.reported
        rows = np.eye(len(reported))[INDEX] if self.rows is None else self.rows
        precision, basis, start = np.exp(theta) * self.structure + self.constant, np.eye(size), np.zeros(size)
        if self.constraints is not None:
            precision, basis = precision + 1e-4 * np.eye(size), linalg.null_space(self.constraints)
            start = linalg.pinv(self.constraints) @ (self.targets * np.ones(len(self.constraints)))
        design, rest = np.column_stack([rows @ reported @ basis, np.ones(ROWS)]), Y - rows @ reported @ start
        whole = linalg.block_diag(basis.T @ precision @ basis, 1.0) + square(design) / NOISE**2
        linear = design.T @ rest / NOISE**2 - np.append(basis.T @ precision @ start, 0)
        covariance = linalg.inv(whole)
        mean, out = covariance @ linear, reported @ basis
        fit = linear @ mean - start @ precision @ start - np.linalg.slogdet(whole)[1]
        variance = np.diag(out @ covariance[:-1, :-1] @ out.T)
        return (self.rank * theta + fit) / 2, reported @ start + out @ mean[:-1], variance


RW1, RW2 = square(np.diff(EYE, axis=0)), square(np.diff(EYE, 2, axis=0))
STEP = EYE - np.roll(EYE, 1, axis=1)
BY_GROUP = np.eye(NODES * GROUPS)[GROUP * NODES + INDEX]
EACH = np.kron(np.eye(GROUPS), ONES)
SPATIAL = np.hstack([0 * ONES, ONES])
TERMS = {
    "i": Term(EYE, 8),
    "i, w": Term(EYE, 8, rows=EYE[INDEX] * WEIGHT[:, None]),
    "gap": Term(EYE, 8, rows=EYE[INDEX] * (GROUP > 0)[:, None]),
    "i, values=8:1": Term(EYE, 8, rows=EYE[7 - INDEX]),
    "i, n=10": Term(np.eye(10), 10),
    "i, constr=TRUE": Term(EYE, 7, ONES),
    "i, extraconstr=list(A=matrix(1:8, 1), e=2)": Term(EYE, 7, np.arange(1.0, 9)[None], targets=2),
    "i, model='rw1'": Term(RW1, 7, ONES),
    "i, model='rw1', constr=FALSE": Term(RW1, 7),
    "i, model='rw1', scale.model=TRUE": Term(scaled(RW1), 7, ONES),
    "i, model='rw1', cyclic=TRUE": Term(square(STEP), 7, ONES),
    "at, model='rw1'": Term(square(np.diff(EYE, axis=0) / np.sqrt(np.diff(PLACES))[:, None]), 7, ONES),
    "i, model='rw2'": Term(RW2, 6, ONES),
    "i, model='rw2', scale.model=TRUE": Term(scaled(RW2), 6, ONES),
    "i, model='rw2', cyclic=TRUE": Term(square(STEP @ STEP), 7, ONES),
    "i, model='seasonal', season.length=4": Term(square(sum(EYE[j : j + 5] for j in range(4))), 5),
    f"i, model='ar1', hyper=c(h, list(rho={held('log(4)')}))": Term(autoregression(8, 0.6), 8),
    "i, model='besag', graph=W": Term(laplacian(JOINED), 7, ONES),
    "i, model='besag', graph=W, scale.model=TRUE": Term(scaled(laplacian(JOINED)), 7, ONES),
    "i, model='besag', graph=apart": Term(laplacian(APART), 6, np.kron(np.eye(2), np.ones(4))),
    f"i, model='bym', graph=W, hyper=list(prec.spatial=h$prec, prec.unstruct={held('log(5)')})": Term(
        linalg.block_diag(0 * EYE, laplacian(JOINED)), 7, SPATIAL, constant=5 * square(np.hstack([EYE, -EYE]))
    ),
    "i, model='generic0', Cmatrix=C": Term(VARIABLES["C"], 8),
    "i, model='generic0', Cmatrix=diag(rowSums(W)) - W, rankdef=1": Term(laplacian(JOINED), 7),
    "i, model='z', Z=Z": Term(np.eye(3), 3, reported=np.vstack([Z, np.eye(3)])),
    "i, replicate=g": Term(np.eye(24), 24, rows=BY_GROUP),
    "i, model='rw1', replicate=g": Term(np.kron(np.eye(3), RW1), 21, EACH, rows=BY_GROUP),
    f"i, group=g, control.group=list(hyper=list(rho={held('log(4)')}))": Term(
        np.kron(linalg.inv((np.eye(3) + 1) / 2), EYE), 24, rows=BY_GROUP
    ),
    f"i, model='besag', graph=W, group=g, control.group=list(model='ar1', hyper=list(rho={held('log(4)')}))": Term(
        np.kron(autoregression(3, 0.6), laplacian(JOINED)), 21, EACH, rows=BY_GROUP
    ),
    "i, group=g, control.group=list(model='rw1', scale.model=FALSE)": Term(
        np.kron(square(np.diff(np.eye(3), axis=0)), EYE), 16, rows=BY_GROUP
    ),
}


def run(term, **variables):
    noise = f"control.family=list(hyper=list(prec={held(-2 * np.log(NOISE))}))"
    term += ", hyper=h" * ("hyper=" not in term.partition("control.group")[0])
    call = f"inla(y ~ f({term}), data=d, {noise}, control.fixed=list(prec.intercept=1))"
    return rinla.run(call, VARIABLES | variables)


@pytest.mark.parametrize("term", TERMS)
def test_a_term_has_its_posterior(term):
    grid = np.linspace(-7, 5, 241)
    evidence, means, variances = map(np.array, zip(*map(TERMS[term].posterior, grid), strict=True))
    weights = special.softmax(evidence + stats.loggamma.logpdf(grid, 2))
    result = run(term)
    for table, mean, square in [
        (result.internal_summary_hyperpar, weights @ grid, weights @ grid**2),
        (result.summary_random[0], weights @ means, weights @ (means**2 + variances)),
    ]:
        sd = np.sqrt(square - mean**2)
        assert (abs(table["mean"] - mean) / sd).max() < 0.03
        assert abs(table["sd"] / sd - 1).max() < 0.04


def test_bym2_mixes_a_scaled_graph_with_noise():
    phi, covariance = 0.75, linalg.pinvh(scaled(laplacian(JOINED)))
    mixed = Term(linalg.inv((1 - phi) * EYE + phi * covariance), 8)
    result = run(f"i, model='bym2', graph=W, hyper=list(prec={held(0.5)}, phi={held('log(3)')})")
    _, mean, variance = mixed.posterior(0.5)
    np.testing.assert_allclose(result.summary_random["i"][["mean", "sd"]][:NODES].T, [mean, variance**0.5], atol=2e-3)
    assert result.summary_random["i"]["ID"].tolist() == list(range(1, 17))


def test_a_graph_may_be_a_file_a_matrix_or_lists(tmp_path):
    neighbours = [(np.flatnonzero(row) + 1).tolist() for row in APART]
    lines = [" ".join(map(str, [node, len(own), *own])) for node, own in enumerate(neighbours, 1)]
    (path := tmp_path / "map.graph").write_text("\n".join(["8", *lines]))
    wanted = run("i, model='besag', graph=apart").summary_random["i"]
    for given in (str(path), neighbours, rinla.read_graph(path), rinla.as_sparse(APART), laplacian(APART)):
        found = run("i, model='besag', graph=given", given=given).summary_random["i"]
        np.testing.assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize("model", ["model='iid3d', n=24", "model='iidkd', order=3, n=24"])
def test_correlated_effects_are_stored_one_after_another(model):
    covariance = np.array([[1, 0.3, -0.2], [0.3, 0.5, 0.1], [-0.2, 0.1, 2]])
    sd, lower, pairs = np.sqrt(np.diag(covariance)), np.linalg.cholesky(linalg.inv(covariance)), np.triu_indices(3, 1)
    theta = np.append(-2 * np.log(sd), 2 * np.arctanh((covariance / np.outer(sd, sd))[pairs]))
    if "iidkd" in model:
        theta = np.append(np.log(np.diag(lower)), lower.T[pairs])
    hyper = {f"theta{j}": {"initial": value, "fixed": True} for j, value in enumerate(theta, 1)}
    found = run(f"i + 8 * (g - 1), {model}", h=hyper).summary_random[0]
    _, mean, variance = Term(np.kron(linalg.inv(covariance), EYE), 24, rows=BY_GROUP).posterior(0)
    np.testing.assert_allclose(found[["mean", "sd"]].T, [mean, variance**0.5], atol=1e-6)
