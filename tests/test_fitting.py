import inspect
import itertools
import signal
import time
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import jointinla as ji
from jointinla import fitting
from jointinla.engines.posterior import Check, Diagnostics, Moments, Points

FORMULA = "Reaction ~ Days + f(Subject)"
QUICK = ji.INLA(integration="eb")


@pytest.fixture(scope="module")
def sleep():
    return ji.datasets.sleepstudy()


class KnownNoise:
    """A whole engine for a regression with flat priors, which leaves the noise at its starting value."""

    cost = 0.0

    def fit(self, model, report):
        report("solving the normal equations")
        (outcome,), points = model.outcomes, Points(model.initial()[:, None], np.ones(1))
        design = outcome.parts[0].design.toarray()
        self.mean = np.linalg.lstsq(design, outcome.response)[0][:, None]
        self.covariance = np.linalg.inv(design.T @ design) * model.scalar_values(points.theta).item() ** 2
        moments = Moments(self.mean, np.diag(self.covariance)[:, None])
        return ji.Posterior(points, moments, self, points, Diagnostics("Least squares."))

    def coefficient_root(self, theta):
        return self.mean, np.linalg.cholesky(self.covariance)[:, :, None]


def test_a_user_s_own_engine_gets_every_table(sleep, capsys):
    fit = ji.fit("Reaction ~ Days", sleep, engine=KnownNoise(), progress=True)
    expected = np.polyfit(sleep["Days"], sleep["Reaction"], 1)[::-1]
    np.testing.assert_allclose(fit.fixed["mean"], expected)
    np.testing.assert_allclose(fit.combined("Reaction")["mean"], expected)
    np.testing.assert_allclose(fit.sample(20_000, seed=0).std()[:2], fit.fixed["sd"], rtol=0.03)
    assert fit.random.empty
    assert str(fit).endswith("Least squares.")
    assert capsys.readouterr() == ("", "jointinla: solving the normal equations\n")


def test_the_default_engine_is_inla_and_repeats_itself(sleep):
    pd.testing.assert_frame_equal(ji.fit(FORMULA, sleep).summary(), ji.fit(FORMULA, sleep, engine=ji.INLA()).summary())


def test_a_failed_check_warns_at_the_caller_s_line(sleep):
    failed = Diagnostics("A rough guess.", (Check("error", 2, 1),), "Try harder.")
    engine = SimpleNamespace(fit=lambda model, report: replace(QUICK.fit(model, report), diagnostics=failed))
    with pytest.warns(ji.AccuracyWarning, match="Try harder") as caught:
        fit = ji.fit(FORMULA, sleep, engine=engine)
    assert caught[0].filename == __file__
    assert not fit.diagnostics.ok
    assert "FAILED" in str(fit)


def test_fit_hands_every_model_argument_to_build(sleep, monkeypatch):
    of_fit, of_build = (inspect.signature(function).parameters for function in (ji.fit, ji.build))
    assert set(of_fit) - set(of_build) == {"engine", "progress"}
    assert all(of_fit[name].default == own.default for name, own in of_build.items())
    given, received = {name: object() for name in list(of_build)[2:]}, {}
    monkeypatch.setattr(fitting, "build", lambda *first, **rest: received.update(rest) or ji.build(*first))
    ji.fit(FORMULA, sleep, engine=QUICK, **given)
    assert received == given


def test_the_arguments_work_together(sleep):
    people = pd.DataFrame({"Subject": sleep["Subject"].unique(), "weight": [np.nan, *range(60, 77)]})
    fit = ji.fit(
        "Reaction ~ halve(Days) + weight + f(Subject)",
        sleep,
        family=ji.Gaussian(),
        time="Days",
        subject="Subject",
        per_subject=people,
        priors={"Reaction~weight": "normal(3, 0.001)"},
        default_priors="rinla",
        missing="drop",
        engine=QUICK,
        env={"halve": lambda values: values / 2},
    )
    assert fit.fixed.loc["Reaction~weight", "mean"] == pytest.approx(3, abs=0.001)
    assert fit.fixed.loc["Reaction~halve(Days)", "mean"] == pytest.approx(20, abs=1.5)
    assert "10 row(s) dropped for a missing weight" in str(fit)


@pytest.mark.parametrize(
    ("progress", "seconds", "shown"), [(None, 1, []), (None, 4, ["b"]), (False, 9, []), (True, 0, ["a", "b"])]
)
def test_progress_shows_on_request_or_once_a_fit_is_slow(sleep, capsys, monkeypatch, progress, seconds, shown):
    def run(model, report):
        report("a")
        report("b")
        return KnownNoise().fit(model, lambda stage: None)

    monkeypatch.setattr(
        "jointinla.engines.progress.time", SimpleNamespace(perf_counter=itertools.count(0, seconds).__next__)
    )
    ji.fit("Reaction ~ Days", sleep, engine=SimpleNamespace(fit=run), progress=progress)
    assert capsys.readouterr().err.splitlines() == [f"jointinla: {stage}" for stage in shown]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "INLA"}, "Did you mean 'inla'"),
        ({"engine": ji.INLA}, r"Write INLA\(\)"),
        ({"engine": None}, r"fit\(model, report\) method"),
        ({"engine": SimpleNamespace(fit=3)}, r"fit\(model, report\) method"),
        ({"engine": SimpleNamespace(fit=lambda model: None)}, r"fit\(model, report\) method"),
        ({"engine": SimpleNamespace(fit=lambda model, report: {})}, "must return a ji.Posterior, not dict"),
        ({"progress": "yes"}, "True, False or None"),
    ],
)
def test_bad_arguments_name_their_cause(sleep, arguments, message):
    with pytest.raises(ji.ArgumentError, match=message):
        ji.fit(FORMULA, sleep, **arguments)


def test_an_unknown_argument_is_an_error(sleep):
    with pytest.raises(TypeError, match="prior"):
        ji.fit(FORMULA, sleep, prior={})


def test_every_source_folder_is_packaged():
    root = Path(__file__).parents[1]
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(root).parts) for path in (root / "jointinla").rglob("*.py")}
    assert set(listed) == found | {"jointinla.grammar"}


def test_a_long_stage_is_shown_while_it_lasts(sleep, capsys, monkeypatch):
    monkeypatch.setattr("jointinla.engines.progress._QUIET_SECONDS", 0.01)

    def fit(model, report):
        report("waiting")
        assert any(time.sleep(0.02) or "waiting (" in capsys.readouterr().err for _ in range(500))
        return QUICK.fit(model, report)

    assert ji.fit(FORMULA, sleep, engine=SimpleNamespace(fit=fit)).diagnostics.ok


def test_an_interrupt_ends_a_fit_and_leaves_the_next_one_whole(sleep):
    def fit(model, report):
        return ji.INLA().fit(model, lambda stage: "sampling" in stage and signal.raise_signal(signal.SIGINT))

    before = ji.fit(FORMULA, sleep).summary()
    with pytest.raises(KeyboardInterrupt):
        ji.fit(FORMULA, sleep, engine=SimpleNamespace(fit=fit))
    pd.testing.assert_frame_equal(ji.fit(FORMULA, sleep).summary(), before)
