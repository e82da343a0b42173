"""The command `jointinla port`, on whole scripts."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jointinla as ji
from jointinla.__main__ import main
from jointinla.port import port
from jointinla.port.parsing import MOST_CHARACTERS

SCALED = Path(__file__).parent / "scaled.R"


def run(script):
    ported, variables = port(script), {}
    assert ported.refusals == []
    exec(ported.python, variables)
    return variables


def test_the_joint_scaled_model_gives_the_answer_of_its_one_line_form(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    visits = ji.datasets.simulated("jsm_large")
    visits.to_csv("visits.csv", index=False, na_rep="NA")
    command = subprocess.run([sys.executable, "-m", "jointinla", "port", SCALED], capture_output=True, check=True)
    exec(command.stdout, found := {})

    formula = 'x ~ t + f(id, ~ 1 + t); y ~ t + f(id, ~ 1 + t) + f(copy="x", scaled=True)'
    fit = ji.fit(formula, visits, default_priors="rinla", priors={"*~Intercept": "normal(0, 31.6227766)"})
    wanted, criteria = fit.summary(), fit.criteria()
    scale = wanted.loc["scale(y~x)"]
    assert found["scale"].iloc[0].tolist() == pytest.approx(scale[["mean", "sd"]].tolist(), abs=0.04 * scale["sd"])
    for name, label in {"slope": "y~t", "noise_mean": "sigma(y)"}.items():
        assert found[name] == pytest.approx(wanted.loc[label, "mean"], abs=0.04 * wanted.loc[label, "sd"])
    scores = criteria.loc["total", "mlik"], criteria.loc["y", "dic"], criteria.loc["total", "cpo"]
    assert list(found["scores"].values()) == pytest.approx(scores, abs=0.5)
    effects = fit.random.query("outcome == 'x'").sort_values(["term", "level"])
    assert (
        abs(pd.read_csv("effects.csv")["mean"] - effects["mean"].to_numpy()) < 0.04 * effects["sd"].to_numpy()
    ).all()
    assert "Beta for a.copy" in capsys.readouterr().out


def test_functions_fit_models_and_use_their_results():
    found = run(
        """
        set.seed(1)
        n <- 40; d <- data.frame(x = rnorm(n), id = rep(1:10, 4), e = runif(n, 1, 2))
        d$y <- rpois(n, d$e * exp(1 + d$x))
        fit.one <- function(terms, prior = c(1, 0.01), ...) {
          pc <- list(prec = list(prior = "pc.prec", param = prior))
          formula <- as.formula(paste("y ~", terms, "+ f(id, hyper = pc)"))
          inla(formula, family = "poisson", E = e, data = d,
               lincomb = inla.make.lincombs("(Intercept)" = c(1, 1), x = 1:2))
        }
        fits <- lapply(c(linear = "x", curved = "x + I(x^2)"), fit.one)
        waic <- sapply(fits, function(r) r$waic$waic)
        best <- fits[["linear"]]
        slope <- best$summary.fixed["x", "mean"]
        labels <- rownames(fits$curved$summary.fixed)
        sum.of.two <- best$summary.lincomb.derived$mean[1] - sum(best$summary.fixed[, 1])
        above <- 1 - inla.pmarginal(0, best$marginals.fixed$x)
        draws <- inla.posterior.sample(500, best)
        drawn <- mean(inla.posterior.sample.eval(function() x, draws))
        first <- draws[[1]]$latent["x:1", 1]
        spread <- median(1 / sqrt(inla.hyperpar.sample(500, best)[, 1]))
        middle <- inla.qmarginal(0.5, inla.tmarginal(function(t) exp(-t / 2), best$internal.marginals.hyperpar[[1]]))
        fitted <- cor(best$summary.fitted.values$mean * d$e, d$y)
        """
    )
    assert list(found["labels"]) == ["(Intercept)", "x", "I(x^2)"]
    assert found["waic"].names == ["linear", "curved"]
    assert [found["slope"], found["first"], found["above"], found["fitted"]] == pytest.approx([1] * 4, abs=0.3)
    assert [found["drawn"], found["sum_of_two"]] == pytest.approx([found["slope"], 0], abs=0.005)
    assert found["spread"] == pytest.approx(found["middle"], rel=0.15)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("plot(x)", "plot() is not among"),
        ("system('ls')", "system() is not among"),
        ("y <- nowhere + 1", "'nowhere' is never assigned"),
        ("y <- rep(x, colour = 2)", "takes no argument 'colour'"),
        ("y <- x +* 2", "syntax error"),
        ("y <- inla(a ~ eval(x))", "eval()"),
        ("y <- tryCatch({ x@slot }, error = function(e) 0)", "the operator @"),
        ("`+` <- function(a, b) 0", "cannot be redefined"),
        ("y <- " + "(" * 500 + "1" + ")" * 500, "nest"),
    ],
    ids=lambda text: text[:20],
)
def test_an_untranslated_statement_is_reported_and_stops_the_script(statement, reason, tmp_path, capsysbinary):
    (path := tmp_path / "script.R").write_text(f"x <- 1\n\n{statement}\nz <- 2\n")
    assert main(["port", str(path)]) == 1
    python, report = capsysbinary.readouterr()
    assert f"{path}:3: not translated: " in report.decode()
    assert reason in report.decode()
    with pytest.raises(ji.Error, match="Line 3 of the R script was not translated"):
        exec(python, variables := {})
    assert variables.keys() & {"x", "y", "z"} == {"x"}


def test_what_is_not_supported_is_no_error_for_a_script_to_catch():
    with pytest.raises(ji.Error, match="not supported"):
        run("tryCatch(inla(y ~ 1, data = list(y = 1:3), family = 'gev'), error = function(e) NULL)")


@pytest.mark.parametrize(
    "content", [None, "é <- 1".encode("latin-1"), b" " * (MOST_CHARACTERS + 1)], ids=["absent", "latin", "long"]
)
def test_a_file_that_cannot_be_read_gives_no_script(content, tmp_path, capsys):
    path = tmp_path / "script.R"
    if content:
        path.write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        main(["port", str(path)])
    assert (printed := capsys.readouterr()).out == ""
    assert str(path) in printed.err


def test_windows_line_ends_change_nothing():
    script = SCALED.read_text()
    assert port("\ufeff" + script.replace("\n", "\r\n")) == port(script)


@given(
    st.text(
        st.sampled_from("\"'\\\n\t #{}`é\u2028\x0ca%") | st.characters(codec="utf-8", exclude_characters="\r\0"),
        min_size=1,
    )
)
def test_text_stays_text(text):
    quoted = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    comment = text.replace("\n", " ")
    found = run(f"x <- {quoted}  # {comment}\nl <- list({quoted} = 1)\ny <- with(l,\n {quoted})")
    assert [found["x"], found["y"], *found["l"]] == [text] * 3


TOKENS = "x f 1 'a' <- = <<- -> ( ) { } [ ] [[ ]] $ , ; + - : ~ ! ... function if else for in while return inla break"


@given(st.lists(st.sampled_from([*TOKENS.split(), "\n"]), max_size=14))
def test_any_script_becomes_python(tokens):
    compile(port(" ".join(tokens)).python, "<script>", "exec")


ARITHMETIC = st.recursive(
    st.integers(1, 9).map(str),
    lambda inner: st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner) | inner.map("(-{})".format),
)


@given(ARITHMETIC)
def test_arithmetic_keeps_its_precedence(expression):
    assert run(f"x <- {expression}")["x"] == np.float64(eval(expression))
