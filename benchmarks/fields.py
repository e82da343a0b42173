"""Time and memory of large fields on both sparse back ends: python benchmarks/fields.py

Each fit has a process of its own, so that the peak of its resident memory counts what the libraries take too.
"""

import json
import resource
import subprocess
import sys
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy import sparse

SIZES = {"rw2": (1_000, 10_000, 100_000), "besag": (100, 1_024, 10_000)}


def problem(model, nodes, family):
    """One row for each node, of a smooth curve or of a smooth surface on a square lattice."""
    rng, index = np.random.default_rng(0), np.arange(nodes)
    if model == "rw2":
        term, variables, eta = 'f(i, model="rw2")', {}, np.sin(12 * index / nodes)
    else:
        side = round(nodes**0.5)
        line = sparse.diags_array([np.ones(side - 1)] * 2, offsets=[-1, 1])
        term, variables = 'f(i, model="besag", graph=W)', {"W": sparse.kronsum(line, line)}
        eta = np.sin(6 * (index // side) / side) * np.cos(5 * (index % side) / side)
    y = rng.normal(eta, 0.5) if family == "gaussian" else rng.poisson(np.exp(1 + eta))
    return {
        "formula": f"y ~ {term}",
        "data": pd.DataFrame({"i": index + 1, "y": y}),
        "family": family,
        "env": variables,
    }


def measure(model, nodes, family, library):
    """Seconds from formula to the tables of the parameters and of every node, after a small fit has loaded the code."""
    if library == "QDLDL":
        sys.modules["sksparse"] = None  # as if it were not installed
    import jointinla as ji

    for size in (SIZES[model][0], int(nodes)):
        arguments, began = problem(model, size, family), time.perf_counter()
        fit = ji.fit(**arguments, progress=False)
        assert len(fit.summary()) and len(fit.random) == size and library in str(fit.diagnostics)
    return {"seconds": time.perf_counter() - began, "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3}


def table():
    libraries, rows = ["QDLDL", "CHOLMOD"], {}
    if not find_spec("sksparse"):
        print(f"{libraries.pop()} is skipped: it needs the extra [cholmod].")
    for model, sizes in SIZES.items():
        for case in [(model, size, family) for family in ("gaussian", "poisson") for size in sizes]:
            rows[case] = {}
            for library in libraries:
                output = subprocess.check_output([sys.executable, __file__, *map(str, case), library])
                rows[case] |= {(library, name): value for name, value in json.loads(output).items()}
    return pd.DataFrame(rows).T.rename_axis(["model", "nodes", "family"]).round(2).to_string()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])) if sys.argv[1:] else table())
