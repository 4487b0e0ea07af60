"""A network's forward pass and its gradient, on plain arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats, as_indices, as_rows, as_weights
from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.dense import batch
from fastcls.kernels.dense.layout import ACTIVATIONS, Layout, layout
from fastcls.kernels.dense.passes import Examples
from fastcls.runtime import Array, Threads


def _network(
    rows: Array, coefs: Sequence[ArrayLike], intercepts: Sequence[ArrayLike], activation: str
) -> tuple[Layout, Array]:
    check_choice("activation", activation, *ACTIVATIONS)
    biases = [as_floats(bias, "intercepts", None) for bias in intercepts]
    sizes = [rows.shape[1], *map(len, biases)]
    if len(coefs) != len(biases) or not biases:
        raise ValueError("coefs and intercepts must each have an array for every layer.")
    matrices = [
        as_floats(coef, "coefs", *shape) for coef, shape in zip(coefs, pairwise(sizes), strict=True)
    ]
    net = layout(sizes, activation, sizes[-1] > 1, rows.dtype)
    return net, net.packed(matrices, biases)


def mlp_forward(
    X: Matrix,
    coefs: Sequence[ArrayLike],
    intercepts: Sequence[ArrayLike],
    activation: str = "relu",
    *,
    n_jobs: int | None = None,
) -> Array:
    """The last layer's scores, before the softmax, for weights laid out as in `MLPClassifier`."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    return batch.outputs(*_network(rows, coefs, intercepts, activation), rows, Threads(n_jobs))


def mlp_gradient(
    X: Matrix,
    y: ArrayLike,
    coefs: Sequence[ArrayLike],
    intercepts: Sequence[ArrayLike],
    activation: str = "relu",
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[float, list[Array], list[Array]]:
    """The summed cross-entropy and its gradients. A single output is the log-odds of label 1."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    net, flat = _network(rows, coefs, intercepts, activation)
    labels = as_indices(y, "y", max(2, net.sizes[-1]), len(rows)).astype(np.int32)
    examples = Examples(rows, labels[:, None], as_weights(sample_weight, len(rows)))
    value, gradient = batch.Loss(net, examples, Threads(n_jobs))(flat)
    return value, *net.unpacked(gradient)
