"""The Laplace step with the coefficients held at given values, by a normal factor that is very narrow."""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.engines.batches import in_batches
from jointinla.engines.field import GaussianField, Weighing
from jointinla.engines.laplace import Laplace
from jointinla.engines.posterior import Moments
from jointinla.engines.sites.step import SiteLaplace
from jointinla.model.model import Model
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LOG_2PI

_EXACT, _FIRM = 1e10, 1e6  # a pin's precision, over the coefficient's own


class PinnedField(GaussianField):
    """Without priors. Rows below theta hold the working coefficients there, with the precisions `firmness`."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, priors=False)
        self.fixed, self.hyper = len(model.coefficients.parameters), len(model.hyperparameters)
        self.firmness, each = np.ones((self.fixed, 1)), np.arange(self.fixed)
        self.forms = Forms.join([self.forms, _moments(model, each, each)])

    def weigh(self, theta: Array) -> Weighing:
        free = super().weigh(theta[: self.hyper])
        loose = free._replace(
            weights=np.vstack([free.weights, np.zeros((2 * self.fixed, theta.shape[1]))]),
            gradient=lambda of_weights, of_values: free.gradient(of_weights[: len(free.weights)], of_values),
        )
        return self.pin(loose, theta[self.hyper :], self.firmness) if len(theta) > self.hyper else loose

    def pin(self, loose: Weighing, centre: Array, firmness: Array) -> Weighing:
        """Its integral is the likelihood at the `centre`, and its gradient has more rows, for that."""
        first = len(loose.weights) - 2 * self.fixed
        weights = np.vstack([loose.weights[:first], -2 * firmness * centre, firmness + 0 * centre])
        log_pins = np.sum(np.log(firmness) - LOG_2PI - firmness * centre**2, axis=0) / 2 - self.log_volume

        def gradient(of_weights: Array, of_values: Array | float) -> Array:
            of_centre = -firmness * (2 * of_weights[first : first + self.fixed] + centre)
            return np.vstack([loose.gradient(of_weights, of_values), of_centre])

        return Weighing(loose.values, weights, loose.log_constant + log_pins, gradient)


class Profile:
    """The likelihood of Gaussian outcomes at the best coefficients for each theta, which are their means."""

    def __init__(self, field: PinnedField) -> None:
        self._field, self.laplace = field, (laplace := Laplace(field))
        self.tolerance, self.cost, self.width = laplace.tolerance, 2 * laplace.cost, laplace.width
        self.parameters, self.initial, self.values = laplace.parameters, laplace.initial, laplace.values
        self.coefficients = laplace.coefficients
        self._pairs = np.tril_indices(field.fixed)
        self._moments = laplace.solver.prepare(_moments(field.model, *self._pairs))
        self._forms = laplace.solver.prepare(field.forms)

    def log_density(self, theta: Array) -> Array:
        return in_batches(lambda own: self._step(own, False), theta, 0, self._field.forms.count)[0]

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        return in_batches(lambda own: self._step(own, True), theta, len(theta), 2 * self._field.forms.count)

    def _step(self, theta: Array, with_gradient: bool) -> tuple[Array, Array]:
        """The value is the integral over the coefficients, over the volume of their normal law."""
        field, integrate, (i, j) = self._field, self.laplace.solver.integrate, self._pairs
        log_integral, moments = integrate((loose := field.weigh(theta)).weights, self._moments)
        mean, covariance = moments[: field.fixed], np.empty((theta.shape[1], field.fixed, field.fixed))
        covariance[:, i, j] = covariance[:, j, i] = np.nan_to_num(moments[field.fixed :] - mean[i] * mean[j]).T
        log_volume = (np.linalg.slogdet(covariance)[1] + field.fixed * LOG_2PI) / 2 + field.log_volume
        log_density = log_integral + loose.log_constant - log_volume
        if not with_gradient:
            return log_density, theta[:0]
        pinned = field.pin(loose, mean, _EXACT / np.einsum("bii->ib", covariance))
        return log_density, loose.gradient(-0.5 * integrate(pinned.weights, self._forms)[1], 0)


def _moments(model: Model, left: Array, right: Array) -> Forms:
    """The working coefficients, and then the products of these pairs of them."""
    each = np.arange(len(model.coefficients.parameters))
    rows, count = np.append(0 * each + model.nodes, left), len(each) + len(left)
    return Forms(count, np.arange(count), rows, np.append(each, right), np.ones(count))


class PinnedSites(SiteLaplace):
    """Laplace's approximation of the likelihood. After `hold`, the working coefficients are rows below theta."""

    field: PinnedField

    def __init__(self, field: PinnedField) -> None:
        self._initial = field.model.initial()
        super().__init__(field, "auto")

    def hold(self, theta: Array) -> Array:
        """Return a root of the working coefficients' covariance at this theta, where they then start."""
        mean, root = super().coefficient_root(theta[:, None])
        basis = self.model.coefficients.basis
        centre, root = (
            np.linalg.solve(basis, mean - self.model.anchor(theta[:, None])),
            np.linalg.solve(basis, root[..., 0]),
        )
        self.field.firmness = _FIRM * np.sum(np.linalg.inv(root) ** 2, axis=0)[:, None]
        self._initial, self._record = np.append(self.model.initial(), centre), -np.inf
        self.parameters: list[Parameter] = [*self.model.hyperparameters, *self.model.coefficients.parameters]
        return root

    def initial(self) -> Array:
        return self._initial

    def drawn_coefficients(self, theta: Array) -> Array:
        return np.asarray(self.model.coefficients.basis @ theta[self.field.hyper :] + self.model.anchor(theta))

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        return self.log_density(theta), Moments(theta[:0], theta[:0])

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        return self.drawn_coefficients(theta), np.zeros((self.field.fixed, self.field.fixed, theta.shape[1]))
