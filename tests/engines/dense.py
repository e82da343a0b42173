"""A model as dense matrices in the user's units: the oracle for the Laplace step and the quadrature."""

import numpy as np
from scipy import linalg, optimize, special, stats

from jointinla.model.model import multiplier


def predictor(parts, scalars):
    design = sum(multiplier(part.factors, scalars) * part.design.toarray() for part in parts)
    return design, sum(multiplier(part.factors, scalars) * part.offset for part in parts)


def prior(model, theta):
    """The field's log density at x is `constant - |rows @ x + offset|^2 / 2`."""
    rows, offset = predictor(model.coefficients.prior, model.scalar_values(theta[:, None])[:, 0])
    whiteners = [np.zeros((0, len(model.coefficients.parameters)))]
    constant = model.coefficients.log_normaliser
    for block, own in model.by_block(theta[:, None]):
        whitener = np.linalg.inv(block.root(own)[:, :, 0])
        whiteners += [whitener] * block.levels
        constant += block.levels * (np.linalg.slogdet(whitener)[1] - block.size * np.log(2 * np.pi) / 2)
    effects = linalg.block_diag(*whiteners)
    return np.vstack([rows, effects]), np.append(offset, np.zeros(len(effects))), constant


def hyperprior(model, theta):
    """The log density of theta. The tests of the priors check these pieces against SciPy."""
    values = model.scalar_values(theta[:, None])
    total = sum(model.scalars[j].log_prior(values[j])[0][0] for j in model.free_scalars)
    for block, own in model.by_block(theta[:, None]):
        log_det = np.linalg.slogdet(block.root(own)[:, :, 0])[1]
        total += block.density(own).log_constant[0] + block.levels * (log_det + block.size * np.log(2 * np.pi) / 2)
        total -= block.levels * np.linalg.slogdet(block.basis)[1]
    return total


def gaussian_part(model, theta):
    """`prior` times the likelihood of the Gaussian outcomes, in the same form."""
    scalars = model.scalar_values(theta[:, None])[:, 0]
    rows, offset, constant = prior(model, theta)
    for outcome in (outcome for outcome in model.outcomes if outcome.gaussian):
        (design, shift), sigma = predictor(outcome.parts, scalars), scalars[outcome.scalars[0]]
        rows, offset = np.vstack([rows, design / sigma]), np.append(offset, (shift - outcome.response) / sigma)
        constant -= len(shift) * np.log(2 * np.pi * sigma**2) / 2
    return rows, offset, constant


def gaussian_posterior(model, theta):
    """log p(y | theta), and the field's mean and covariance."""
    return gaussian_integral(*gaussian_part(model, theta))


def gaussian_integral(rows, offset, constant):
    mean = -np.linalg.lstsq(rows, offset)[0]
    precision = rows.T @ rows
    log_det = np.linalg.slogdet(precision / (2 * np.pi))[1]
    return constant - (np.sum((rows @ mean + offset) ** 2) + log_det) / 2, mean, np.linalg.inv(precision)


def differences(function, theta, step=1e-5):
    """The gradient at each column of theta."""
    shifts = step * np.eye(len(theta))[:, :, None]
    return np.array([(function(theta + shift) - function(theta - shift)) / (2 * step) for shift in shifts])


def log_densities(family, y, eta, *parameters):
    """By SciPy, under each family's default link. The last axis of `eta` runs over the rows."""
    match family.name:
        case "bernoulli" | "binomial":
            successes, failures = y.T
            ways = np.log(special.comb(successes + failures, successes))
            return ways + successes * special.log_expit(eta) + failures * special.log_expit(-eta)
        case "poisson":
            return stats.poisson.logpmf(y, np.exp(eta))
        case "t":
            return stats.t.logpdf(y, parameters[1], eta, parameters[0])
        case "beta":
            (low, high), a, b = family.bounds, *(parameters[0] * special.expit(own) for own in (eta, -eta))
            below, above = (np.log(special.betainc(*own, family.censor / (high - low))) for own in ((a, b), (b, a)))
            return np.select([y == low, y == high], [below, above], stats.beta.logpdf(y, a, b, low, high - low))


class Joint:
    """`p(y, x, theta)` at one theta, for a model with just one outcome that is not Gaussian."""

    def __init__(self, model, theta):
        (self.outcome,) = (outcome for outcome in model.outcomes if not outcome.gaussian)
        self.model, scalars = model, model.scalar_values(theta[:, None])[:, 0]
        self.rows, self.offset, constant = gaussian_part(model, theta)
        self.constant, self.parameters = constant + hyperprior(model, theta), scalars[list(self.outcome.scalars)]
        self.design, self.shift = predictor(self.outcome.parts, scalars)

    def by_row(self, eta, rows=slice(None)):
        with np.errstate(divide="ignore"):
            return log_densities(self.outcome.family, self.outcome.response[rows], eta, *self.parameters)

    def log_density(self, x):
        squares = np.sum((x @ self.rows.T + self.offset) ** 2, axis=-1)
        return self.constant - squares / 2 + self.by_row(x @ self.design.T + self.shift).sum(axis=-1)

    def derivatives(self, x, step=1e-3):
        """The gradient in the field, and each row's curvature in its predictor."""
        down, level, up = self.by_row(self.design @ x + self.shift + step * np.array([[-1], [0], [1]]))
        slope = self.design.T @ (up - down) / (2 * step) - self.rows.T @ (self.rows @ x + self.offset)
        return slope, (2 * level - up - down) / step**2

    def laplace(self):
        """The log integral, the mode and the covariance. Convex rows count as flat."""
        found = optimize.minimize(
            lambda x: -self.log_density(x), np.zeros(self.model.nodes), jac=lambda x: -self.derivatives(x)[0]
        )
        curvature = np.maximum(self.derivatives(found.x)[1], 0)
        precision = self.rows.T @ self.rows + self.design.T * curvature @ self.design
        return -found.fun - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2, found.x, np.linalg.inv(precision)

    def sampled(self, draws=2**17):
        """The log integral, and each node's mean, sd and skewness, by importance sampling."""
        _, mode, covariance = self.laplace()
        proposal = stats.multivariate_t(mode, 1.2 * covariance, df=8, seed=0)
        x = proposal.rvs(draws)
        logs = self.log_density(x) - proposal.logpdf(x)
        weights = special.softmax(logs)
        assert weights @ weights < 1e-4
        mean = weights @ x
        sd = np.sqrt(weights @ (x - mean) ** 2)
        return special.logsumexp(logs) - np.log(draws), mean, sd, weights @ ((x - mean) / sd) ** 3

    def given(self, coefficients):
        """The log integral over the effects of one group, and their means and variances, on a grid for each level."""
        fixed, blocks = len(coefficients), self.model.effects
        offset = self.offset + self.rows[:, :fixed] @ coefficients
        total, mean, covariance = gaussian_integral(self.rows[:, fixed:], offset, self.constant)
        design, variance = self.design[:, fixed:], np.diag(covariance).copy()
        eta = self.design @ np.append(coefficients, mean) + self.shift
        loose = ~design.any(axis=1)
        total += self.by_row(eta[loose], loose).sum()
        for level in range(blocks[0].levels if blocks else 0):
            nodes = np.concatenate([own.start - fixed + own.size * level + np.arange(own.size) for own in blocks])
            if not (rows := design[:, nodes].any(axis=1)).any():
                continue
            root = np.linalg.cholesky(covariance[np.ix_(nodes, nodes)])
            root = root @ linalg.orth((design[rows][:, nodes] @ root).T)  # only these directions move the rows
            z, log_weights = _normal_grid(root.shape[1])
            moves = z @ root.T
            logs = log_weights + self.by_row(eta[rows] + moves @ design[rows][:, nodes].T, rows).sum(axis=1)
            total, weights = total + special.logsumexp(logs), special.softmax(logs)
            mean[nodes] += weights @ moves
            variance[nodes] += weights @ moves**2 - (weights @ moves) ** 2 - np.sum(root**2, axis=1)
        return total, mean, variance


def _normal_grid(dimensions):
    axis = np.linspace(-7, 7, {1: 401, 2: 71, 3: 41, 4: 25}[dimensions])
    z = np.reshape(np.meshgrid(*[axis] * dimensions), (dimensions, -1)).T
    z = z[np.linalg.norm(z, axis=1) <= 7]
    return z, special.log_softmax(-np.sum(z * z, axis=1) / 2)
