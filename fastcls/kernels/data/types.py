"""Names for the kinds of input."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

SparseMatrix: TypeAlias = sparray | spmatrix
Matrix: TypeAlias = ArrayLike | SparseMatrix  # a caller's rows, yet to be checked
Rows: TypeAlias = np.ndarray | SparseMatrix  # checked: finite floats, C-ordered or CSR
Seed: TypeAlias = int | np.random.RandomState | None
