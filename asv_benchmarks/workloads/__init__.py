"""The table of workloads, a family to a file."""

from . import generative, learners, margins, neighbors, sparse, trees

WORKLOADS = {
    name: row
    for family in (neighbors, margins, learners, generative, trees, sparse)
    for name, row in family.WORKLOADS.items()
}

FIRST_CALL = """
import numpy as np
from fastcls import KNeighborsClassifier
X = np.random.default_rng(0).normal(size=(5000, 32))
KNeighborsClassifier().fit(X, X[:, 0] > 0).predict(X[:500])
"""
