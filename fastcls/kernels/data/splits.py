"""Dividing rows so that each share has the classes in their proportions."""

import math
from collections.abc import Iterator

import numpy as np

from fastcls.kernels.data.parameters import check_real
from fastcls.runtime import Array


def stratified_order(labels: Array, rows: Array, seed: int | None) -> Array:
    """`rows` class by class, and within each in random order unless there is no seed."""
    order = rows if seed is None else np.random.default_rng(seed).permutation(rows)
    return order[np.argsort(labels[order].astype(np.min_scalar_type(labels.max())), kind="stable")]


def hold_out(labels: Array, rows: Array, fraction: float, seed: int) -> tuple[Array, Array]:
    """The ascending `rows` as training and validation rows."""
    count = math.ceil(check_real("validation_fraction", fraction) * len(rows) - 1e-9)
    if not 0 < count < len(rows):
        raise ValueError(f"validation_fraction would hold out {count} of {len(rows)} rows.")
    is_held = np.zeros(len(labels), bool)
    places = (2 * np.arange(count) + 1) * len(rows) // (2 * count)
    is_held[stratified_order(labels, rows, seed)[places]] = True
    return rows[~is_held[rows]], np.flatnonzero(is_held)


def stratified_folds(
    labels: Array, copies: Array, n_folds: int, seed: int | None
) -> Iterator[Array]:
    """For each fold, how many of each row's `copies` it holds out. They are dealt in turn."""
    order = stratified_order(labels, np.arange(len(labels)), seed)
    extra = copies % n_folds
    firsts = np.empty(len(order))
    firsts[order] = extra[order].cumsum() - extra[order]
    return (copies // n_folds + ((fold - firsts) % n_folds < extra) for fold in range(n_folds))
