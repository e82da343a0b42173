"""Example data. Each function returns a fresh DataFrame in long form; its docstring credits the source."""

from importlib.resources import files

import pandas as pd

from jointinla.errors import require_choice

__all__ = ["epil", "ohio", "pbcseq", "respiratory", "simulated", "sleepstudy", "toenail"]


def epil() -> pd.DataFrame:
    """Seizure counts `y` of 59 people with epilepsy in four two-week periods, on progabide or placebo.

    From Thall and Vail (1990), Biometrics 46, 657-671, as distributed in the R package MASS. `lbase` and `lage` are
    the centred logarithms of the baseline count and of age, and `V4` marks the fourth period.
    """
    return _read("epil")


def ohio() -> pd.DataFrame:
    """Whether each of 537 children wheezed (`resp`) at ages 7 to 10, from the Six Cities study of air pollution.

    From Fitzmaurice and Laird (1993), Biometrika 80, 141-151, as distributed in the R package geepack. `age` is 0 at
    nine years, and `smoke` is 1 if the mother smoked in the study's first year.
    """
    return _read("ohio")


def pbcseq() -> pd.DataFrame:
    """1,945 visits of 312 patients in the Mayo Clinic trial of primary biliary cholangitis.

    From Murtaugh, Dickson, Van Dam, Malinchoc, Grambsch, Langworthy and Gips (1994), Hepatology 20, 126-134, as
    distributed in the R package survival. Three columns are derived: `year` (the time of the visit), `years` (the
    length of follow-up) and `death`.
    """
    return _read("pbcseq")


def respiratory() -> pd.DataFrame:
    """Four visits of 111 patients in a trial for a respiratory illness; `outcome` is 1 if their status is good.

    As distributed in the R package geepack. `treat` is "A" for active or "P" for placebo. `id` starts again in each
    `center`, so one column is derived: `patient`, which tells all 111 apart.
    """
    trial = _read("respiratory")
    return trial.assign(patient=trial.groupby(["center", "id"]).ngroup() + 1)


def sleepstudy() -> pd.DataFrame:
    """Reaction times of 18 people over 10 days of restricted sleep.

    From Belenky et al. (2003), Journal of Sleep Research 12, 1-12, as distributed in the R package lme4.
    """
    return _read("sleepstudy")


def toenail() -> pd.DataFrame:
    """1,903 visits of 289 patients treated for a toenail infection; `y` is 1 if it is moderate or severe.

    From De Backer et al. (1998), Journal of the American Academy of Dermatology 38, S57-S63, as distributed in the R
    package HSAUR3, cut to the patients that Sauter and Held analyse. `trt` is the arm, and `t` is `month`, centred.
    """
    return _read("toenail")


def simulated(scenario: str) -> pd.DataFrame:
    """65 subjects with 12 visits, and gaps in both `x` and `y`, simulated as in chapter 4 of Degan's thesis (2023).

    `scenario` is "jmm_large", "jmm_small", "jsm_large" or "jsm_small": the joint mixed or the joint scaled model,
    with large or small variances. In "beta", `x` is Gaussian and `y` is a Beta outcome between 0 and 1.
    """
    require_choice("scenario", scenario, ["jmm_large", "jmm_small", "jsm_large", "jsm_small", "beta"])
    return _read(f"sim_{scenario}")


def _read(name: str) -> pd.DataFrame:
    with files(__package__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
