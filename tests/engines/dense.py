"""A model as dense matrices in the user's units: the oracle for the Laplace step."""

import numpy as np
from scipy.linalg import block_diag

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
    effects = block_diag(*whiteners)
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


def gaussian_posterior(model, theta):
    """log p(y | theta), and the field's mean and covariance."""
    scalars = model.scalar_values(theta[:, None])[:, 0]
    rows, offset, constant = prior(model, theta)
    for outcome in model.outcomes:
        (design, shift), sigma = predictor(outcome.parts, scalars), scalars[outcome.scalars[0]]
        rows, offset = np.vstack([rows, design / sigma]), np.append(offset, (shift - outcome.response) / sigma)
        constant -= len(shift) * np.log(2 * np.pi * sigma**2) / 2
    mean = -np.linalg.lstsq(rows, offset)[0]
    precision = rows.T @ rows
    log_det = np.linalg.slogdet(precision / (2 * np.pi))[1]
    return constant - (np.sum((rows @ mean + offset) ** 2) + log_det) / 2, mean, np.linalg.inv(precision)


def differences(function, theta, step=1e-5):
    """The gradient at each column of theta."""
    shifts = step * np.eye(len(theta))[:, :, None]
    return np.array([(function(theta + shift) - function(theta - shift)) / (2 * step) for shift in shifts])
