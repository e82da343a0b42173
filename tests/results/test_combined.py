import numpy as np
import pytest
from result_checks import SCALED, STATISTICS, X, Y, assert_describes, covariance, fit_at_mode

import jointinla as ji


def sds_and_correlation(matrices):
    sds = np.sqrt([matrices[:, 0, 0], matrices[:, 1, 1]])
    return [*sds, matrices[:, 0, 1] / (sds[0] * sds[1])]


def test_the_scaled_model_follows_equation_3_9_of_degan(fits, draws):
    sample, table = draws["scaled"], fits["scaled"].combined("y")
    gamma = sample["scale(y~x)"].to_numpy()
    coefficients = [gamma * sample[x] + sample[y] for x, y in zip(X, Y, strict=True)]
    total = gamma[:, None, None] ** 2 * covariance(sample, X) + covariance(sample, Y)
    assert table.index.tolist() == [*Y, "sd(y~Intercept|id)", "sd(y~t|id)", "cor(y~Intercept,y~t|id)"]
    assert list(table) == list(fits["scaled"].summary())
    assert_describes(table, [*coefficients, *sds_and_correlation(total)])


@pytest.mark.parametrize("name", ["mixed", "pairwise", "scaled"])
def test_an_outcome_without_copies_keeps_its_own_parameters(fits, name):
    summary, table = fits[name].summary(), fits[name].combined("x")
    own = summary.loc[table.index.intersection(summary.index), STATISTICS]
    assert len(own) >= 4
    assert (table.loc[own.index, STATISTICS] - own).div(own["sd"], axis=0).abs().max(axis=None) < 0.02


def test_a_lag_moves_part_of_the_slope_into_the_intercept(cohort):
    fit, truth = fit_at_mode(SCALED.replace("scaled=True", "scaled=True, lag=2"), cohort, time="t")
    means, shift = fit.fixed["mean"], truth["scale(y~x,lag=2)"].item() * np.array([[1, -2], [0, 1]])
    total = shift @ covariance(truth, X) @ shift.T + covariance(truth, Y)
    expected = [*(means[Y] + shift @ means[X]), *np.ravel(sds_and_correlation(total))]
    np.testing.assert_allclose(fit.combined("y")["mean"], expected, rtol=1e-8)


def test_terms_that_only_the_copy_has_are_added(cohort):
    fit, _ = fit_at_mode('x ~ t + arm + f(id); y ~ 1 + f(copy="x", scaled=True)', cohort)
    means, table = fit.summary()["mean"], fit.combined("y")["mean"]
    gamma = means["scale(y~x)"]
    expected = {
        "y~Intercept": means["y~Intercept"] + gamma * means["x~Intercept"],
        "y~t": gamma * means["x~t"],
        "y~arm[B]": gamma * means["x~arm[B]"],
        "sd(y~Intercept|id)": abs(gamma) * means["sd(x~Intercept|id)"],
    }
    assert table.to_dict() == pytest.approx(expected)


def test_a_copy_of_the_random_part_leaves_the_coefficients(cohort):
    fit, _ = fit_at_mode(SCALED.replace("scaled=True", 'scaled=True, what="random"'), cohort)
    np.testing.assert_allclose(fit.combined("y").loc[Y, STATISTICS], fit.fixed.loc[Y, STATISTICS], rtol=1e-6)


def test_chained_copies_multiply_their_factors(cohort):
    fit, _ = fit_at_mode(f'{SCALED}; z ~ t + f(copy="y", scaled=True)', cohort)
    means = fit.summary()["mean"]
    expected = means["z~t"] + means["scale(z~y)"] * (means["y~t"] + means["scale(y~x)"] * means["x~t"])
    assert fit.combined("z").loc["z~t", "mean"] == pytest.approx(expected)


def test_each_level_of_by_has_its_own_sums(cohort):
    fit, truth = fit_at_mode(SCALED.replace("scaled=True", "scaled=True, by=arm"), cohort)
    means, expected = fit.summary()["mean"], {}
    for level in ("[A]", "[B]"):
        gamma, (a, b) = means[f"scale(y~x){level}"], (label + level for label in Y)
        total = gamma**2 * covariance(truth, X) + covariance(truth, Y)
        values = [*(means[Y].to_numpy() + gamma * means[X]), *np.ravel(sds_and_correlation(total))]
        expected |= zip([a, b, f"sd({a}|id)", f"sd({b}|id)", f"cor({a},{b}|id)"], values, strict=True)
    assert fit.combined("y")["mean"].to_dict() == pytest.approx(expected)


def test_a_term_copied_at_two_lags_gets_distinct_labels(cohort):
    copies = " + ".join(f'f(copy="x", scaled=True, lag={lag})' for lag in (1, 2))
    fit, _ = fit_at_mode(f"x ~ sqrt(t + 2) + f(id); y ~ sqrt(t + 2) + {copies}", cohort, time="t")
    table = fit.combined("y")
    assert table.index.is_unique
    assert (table["kind"] == "fixed").sum() == 4


@pytest.mark.parametrize(("formula", "labels"), [("y ~ t", Y), ("y ~ 0 + f(id)", ["sd(y~Intercept|id)"])])
def test_a_model_may_lack_either_part(cohort, formula, labels):
    assert fit_at_mode(formula, cohort)[0].combined("y").index.tolist() == labels


def test_an_unknown_outcome_is_an_error(fits):
    with pytest.raises(ji.ArgumentError, match="Unknown sub-model 'w'"):
        fits["scaled"].combined("w")
