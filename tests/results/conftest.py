import numpy as np
import pandas as pd
import pytest
from result_checks import MIXED, PAIRWISE, SCALED

import jointinla as ji


@pytest.fixture(scope="session")
def cohort():
    """80 subjects in 8 centres, with 6 visits each and effects of centre, subject, visit and age."""
    rng = np.random.default_rng(7)
    subject, visit = np.divmod(np.arange(480), 6)
    t, age = visit + rng.uniform(0, 0.8, 480), rng.normal(size=80)[subject]

    def outcome():
        own = rng.normal(size=(80, 3))[subject]
        return own[:, 0] + 0.3 * own[:, 1] * t + 0.7 * own[:, 2] * age + 0.5 * rng.normal(size=8)[subject % 8]

    shared, occasion = outcome(), 0.5 * rng.normal(size=480)
    table = pd.DataFrame({"id": subject, "centre": subject % 8, "visit": visit, "t": t, "age": age})
    return table.assign(
        arm=np.where(subject % 3, "A", "B"),
        dose=rng.normal(size=480),
        x=2 + 0.5 * t + shared + occasion + 0.6 * rng.normal(size=480),
        y=-1 + t + 1.2 * shared + outcome() + occasion + 0.6 * rng.normal(size=480),
        z=t - 0.7 * shared + outcome() + 0.6 * rng.normal(size=480),
    )


@pytest.fixture(scope="session")
def shares(cohort):
    """With responses between 0 and 1, which every continuous family accepts, and binary ones, which suit counts."""
    rng = np.random.default_rng(8)
    binary = {name: rng.integers(2, size=480) for name in "uvw"}
    return cohort.assign(**{name: rng.uniform(0.1, 0.9, 480) for name in "xyz"}, **binary)


@pytest.fixture(scope="session")
def fits(cohort):
    formulas = {"mixed": MIXED, "pairwise": PAIRWISE, "scaled": SCALED}
    return {name: ji.fit(formula, cohort, time="t") for name, formula in formulas.items()}


@pytest.fixture(scope="session")
def draws(fits):
    return {name: fit.sample(40_000, seed=1) for name, fit in fits.items()}
