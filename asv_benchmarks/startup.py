"""Each estimator's first fit and prediction: python -m asv_benchmarks.startup [a name ...]"""

import os
import subprocess
import sys
import tempfile

import fastcls

from .timing import table_row

NAMES = fastcls.__all__
_ARGUMENTS = {
    **dict.fromkeys(
        ("OneVsOneClassifier", "OneVsRestClassifier", "OutputCodeClassifier"), "LinearSVC()"
    ),
    "MAPClassifier": "GaussianMixture()",
    "MLPClassifier": "max_iter=2",
    "HistGradientBoostingClassifier": "max_iter=10",
    "RandomForestClassifier": "10",
}


def first_call(name):
    """Code to time, and code that sets it up: the imports, and data that takes little time."""
    n_rows = 500 if name == "GaussianProcessClassifier" else 5000
    setup = f"""
import warnings
import numpy as np
from sklearn.mixture import GaussianMixture
from fastcls import LinearSVC, {name}
warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=({n_rows}, 32))
model, y = {name}({_ARGUMENTS.get(name, "")}), X[:, 0] + X[:, 1] > 0
use = getattr(model, "predict", None) or model.transform
"""
    return "model.fit(X, y); use(X[:500])", setup


def _seconds(name, cache):
    call, setup = first_call(name)
    code = f"{setup}import timeit; print(timeit.timeit({call!r}, number=1, globals=globals()))"
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main(names):
    print(table_row("Estimator", "Cold", "Cached"))
    print(table_row(*["---"] * 3))
    for name in names or NAMES:
        with tempfile.TemporaryDirectory() as cache:
            cold, cached = _seconds(name, cache), _seconds(name, cache)
        print(table_row(name, f"{cold:.1f} s", f"{cached:.2f} s"), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
