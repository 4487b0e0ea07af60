"""Running them in a process of their own. Regressors' tests are left out."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import sklearn

MODULES = [
    "tree/tests/test_tree.py",
    "tree/tests/test_export.py",
    "tree/tests/test_monotonic_tree.py",
    "ensemble/tests/test_forest.py",
    "ensemble/tests/test_bagging.py",
    "ensemble/tests/test_weight_boosting.py",
    "ensemble/_hist_gradient_boosting/tests/test_gradient_boosting.py",
    "ensemble/_hist_gradient_boosting/tests/test_monotonic_constraints.py",
    "ensemble/_hist_gradient_boosting/tests/test_warm_start.py",
    "svm/tests/test_svm.py",
    "svm/tests/test_sparse.py",
    "linear_model/tests/test_logistic.py",
    "linear_model/tests/test_perceptron.py",
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "neighbors/tests/test_graph.py",
    "neural_network/tests/test_mlp.py",
    "gaussian_process/tests/test_gpc.py",
    "tests/test_discriminant_analysis.py",
    "tests/test_multiclass.py",
    "tests/test_calibration.py",
]


def outcomes(*options):
    """For each test that used one of our classes: its error, or None if it passed."""
    root = Path(sklearn.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-qq", "--tb=short", "--config-file", os.devnull]
        command += ["-p", "tests.upstream.plugin", "-p", "no:cacheprovider", f"--rootdir={root}"]
        command += [f"--junitxml={report}", *options, *(root / module for module in MODULES)]
        done = subprocess.run(
            command, cwd=Path(__file__).parents[2], capture_output=True, text=True
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        cases = list(ElementTree.parse(report).iter("testcase"))
    found = {}
    for case in cases:
        if case.find("properties") is not None and case.find("skipped") is None:
            module = re.sub(r"(_hist_gradient_boosting\.)?tests\.", "", case.get("classname"))
            failure = next((own for own in case if own.tag in ("failure", "error")), None)
            found[f"{module}::{case.get('name')}"] = None if failure is None else failure.text
    return found
