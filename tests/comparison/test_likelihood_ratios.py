import numpy as np
import pytest
from scipy import stats

import jointinla as ji

SLEEP, EPIL = ji.datasets.sleepstudy(), ji.datasets.epil()
REML = ji.ML(reml=True)


def ml(formula, data=SLEEP, engine="ml", **options):
    return ji.fit(formula, data, engine=engine, progress=False, **options)


def test_each_fit_is_tested_against_the_largest_one_within_it():
    fits = {
        "levels": ml("Reaction ~ Days + f(Subject)"),
        "slopes": ml("Reaction ~ Days + f(Subject, ~ 1 + Days)"),
        "curved": ml("Reaction ~ ns(Days, df=3) + f(Subject, ~ 1 + Days)", SLEEP[::-1]),
        "other": ml("Reaction ~ sqrt(Days) + cos(Days) + f(Subject)"),
    }
    table = ji.compare(fits)
    assert list(table.index[:2]) == ["slopes", "curved"]
    assert table["against"].dropna().to_dict() == {"slopes": "levels", "curved": "slopes"}
    # lme4's anova gives these three.
    np.testing.assert_allclose(
        table.loc["slopes", ["lr", "aic", "bic"]].astype(float), [42.139, 1763.94, 1783.10], atol=0.01
    )
    assert table.loc["slopes", "p_value"] == pytest.approx(stats.chi2.sf(42.1393, [1, 2]).mean(), rel=1e-3)
    gain = 2 * (fits["curved"].loglik - fits["slopes"].loglik)
    assert table.loc["curved", "p_value"] == pytest.approx(stats.chi2.sf(gain, 2))


def test_a_transformed_response_is_put_on_the_common_scale():
    table = ji.compare({"log": ml("log(Reaction) ~ Days"), "family": ml("Reaction ~ Days", family="lognormal")})
    assert table["d_aic"].max() < 1e-4 and table["against"].isna().all()


def test_families_copies_and_offsets_nest():
    counts = {name: ml("y ~ lbase", EPIL, family=name) for name in ("poisson", "negative_binomial")}
    counts["apart"] = ml("y ~ offset(lage)", EPIL, family="poisson")
    assert ji.compare(counts)["against"].dropna().to_dict() == {"negative_binomial": "poisson"}
    both = {"offset": ml("y ~ offset(lbase)", EPIL, family="poisson"), "free": counts["poisson"]}
    assert ji.compare(both).loc["free", "df"] == 1

    pbc, marker = ji.datasets.pbcseq()[:400], "log(bili) ~ year + f(id); albumin ~ year + f(id)"
    copies = {
        "none": ml(marker, pbc),
        "scaled": ml(marker + ' + f(copy="bili", scaled=True)', pbc),
        "fixed": ml(marker + ' + age + trt + f(copy="bili", scaled=False)', pbc),
    }
    assert ji.compare(copies)["against"].dropna().to_dict() == {"scaled": "none"}


def test_restricted_likelihoods_need_the_same_fixed_terms():
    levels, slopes = (ml(f"Reaction ~ Days + f(Subject, ~ {own})", engine=REML) for own in ("1", "1 + Days"))
    assert ji.compare({"levels": levels, "slopes": slopes}).loc["slopes", "lr"] == pytest.approx(42.837, abs=0.01)
    for formula in ("Reaction ~ 1 + f(Subject)", "Reaction ~ I(7 * Days) + f(Subject)"):
        with pytest.raises(ji.ArgumentError, match="restricted likelihoods cannot be compared"):
            ji.compare({"a": levels, "b": ml(formula, engine=REML)})


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"engine": REML}, {}, "only one is by REML"),
        ({"engine": "inla"}, {}, "'b' is not. Use one engine"),
        ({"formula": "Reaction ~ f(Days, model='rw2')"}, {}, "arbitrary constant"),
        ({"data": SLEEP[1:]}, {}, "different rows"),
        ({}, {"by": "Subject"}, "compared whole"),
    ],
)
def test_likelihoods_that_do_not_compare_are_refused(other, options, message):
    with pytest.raises(ji.Error, match=message):
        ji.compare({"a": ml("Reaction ~ Days"), "b": ml(**{"formula": "Reaction ~ Days"} | other)}, **options)


HELD = "f(Subject, hyper=list(prec=list(initial={}, fixed=TRUE)))".format


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ("Days", f"Days + cos(Days) + {HELD(-7)}", False),
        (f"Days + {HELD(-4)}", f"Days + cos(Days) + {HELD(-7)}", False),
        (f"Days + {HELD(-2)}", "Days + cos(Days)", False),
        (f"Days + {HELD(-7)}", f"Days + cos(Days) + {HELD(-7)}", True),
        (f"Days + {HELD(-7)}", "Days + f(Subject)", True),
        ("f(Days, model='rw1', cyclic=TRUE)", "cos(Subject) + f(Days, model='rw1')", False),
        ("f(Days, model='rw1')", "cos(Subject) + f(Days, model='rw1')", True),
    ],
)
def test_held_parameters_and_the_shape_of_a_field_decide_what_nests(small, large, nested):
    table = ji.compare({"small": ml(f"Reaction ~ {small}"), "large": ml(f"Reaction ~ {large}")})
    assert table["p_value"].notna().sum() == nested


def test_quadrature_is_not_compared_with_laplace_s_approximation():
    engines = {"a": "ml", "b": ji.ML(laplace=True)}
    with pytest.raises(ji.ArgumentError, match="'a' is by quadrature and that of 'b' is by Laplace"):
        ji.compare({name: ml("y ~ f(subject)", EPIL, own, family="poisson") for name, own in engines.items()})
