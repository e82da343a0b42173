"""The stored posteriors of long MCMC runs, which both the tests and the benchmarks compare with."""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

ROOT = Path(__file__).resolve().parent.parent
STORE = ROOT / "tests" / "data"
NAMES = sorted(path.stem for path in STORE.glob("*.json"))
TOLERANCES = pd.Series({"mean": 0.1, "sd": 0.1, "limits": 0.25})  # in posterior sds


class Case(NamedTuple):
    formula: str
    data: pd.DataFrame
    options: dict
    truth: pd.DataFrame


def load(name):
    case = json.loads((STORE / f"{name}.json").read_text())
    (path,) = (
        path for folder in (STORE, ROOT / "jointinla" / "datasets") for path in folder.glob(f"{case['data']}.csv")
    )
    return Case(case["formula"], pd.read_csv(path), case["options"], pd.DataFrame(case["posterior"]).T)


def errors(summary, truth):
    """The largest errors over all parameters, in true posterior sds."""
    columns = ["mean", "sd", "q025", "q975"]
    off = (summary.loc[truth.index, columns] - truth[columns]).abs().div(truth["sd"], axis=0).max(skipna=False)
    return pd.Series({"mean": off["mean"], "sd": off["sd"], "limits": off[["q025", "q975"]].max(skipna=False)})


def save(name, posterior, **facts):
    """One line for each fact, and one for each parameter."""
    head = "".join(f" {json.dumps(key)}: {json.dumps(value)},\n" for key, value in facts.items())
    rows = ",\n".join(f"  {json.dumps(label)}: {json.dumps(row)}" for label, row in posterior.items())
    (STORE / f"{name}.json").write_text(f'{{\n{head} "posterior": {{\n{rows}\n }}\n}}\n')
