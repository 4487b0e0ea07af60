"""Output coding: many classes from binary machines (Allwein, Schapire and Singer, JMLR 1, 2000).

A code gives each class a sign, or 0, for each machine. Decoding scores each class by how well the
machines' signed confidences agree with its signs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.runtime import Array, require_memory

_BATCH_CELLS = 2**18

LOSSES: dict[str, Callable[[Array], Array]] = {
    "squared": lambda margins: (1 - margins) ** 2,
    "hinge": lambda margins: np.maximum(0, 1 - margins),
    "exponential": lambda margins: np.exp(np.minimum(-margins, 600)),
    "logistic": lambda margins: np.logaddexp(0, -margins),
}


class Code(NamedTuple):
    """For each class, the machines that judge it and its sign with each."""

    machines: Array
    signs: Array
    n_machines: int

    def side_of(self, machine: int) -> Array:
        """Each class's sign with one machine."""
        return np.where(self.machines == machine, self.signs, 0).sum(axis=1)

    def decode(self, confidences: Array, rule: str) -> Array:
        """Class scores, shape (rows, classes), from confidences of shape (rows, machines).

        "vote" counts the machines that agree, which is Hamming decoding, with ties to the sum;
        "count" leaves the ties; "sum" adds the signed confidences; a loss's name negates its total.
        """
        size = max(1, _BATCH_CELLS // self.signs.size)
        if len(confidences) > size:
            batches = (confidences[at : at + size] for at in range(0, len(confidences), size))
            return np.concatenate([self.decode(batch, rule) for batch in batches])
        own = confidences.take(self.machines, axis=1)
        if rule in LOSSES:
            return -LOSSES[rule](own * self.signs).sum(axis=2)
        total = np.einsum("rcm,cm->rc", own, self.signs)
        if rule == "sum":
            return total
        votes = np.einsum("rcm,cm->rc", own > 0, self.signs) + (1 - self.signs).sum(axis=1) / 2
        return votes if rule == "count" else votes + total / (3 * (np.abs(total) + 1))


def all_pairs(n_classes: int) -> Code:
    """A machine for each pair i < j, in lexical order, positive for j."""
    require_memory(48 * n_classes**2, f"Coding all pairs of {n_classes:,} classes")
    own, rivals = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    rivals = rivals + (rivals >= own)
    i, j = np.minimum(own, rivals), np.maximum(own, rivals)
    machines = i * (2 * n_classes - i - 3) // 2 + j - 1
    return Code(machines, np.where(own > rivals, 1.0, -1.0), n_classes * (n_classes - 1) // 2)


def one_against_all(n_classes: int) -> Code:
    """Each class is judged by its own machine alone. Two classes share one."""
    if n_classes == 2:
        return all_pairs(2)
    return Code(np.arange(n_classes)[:, None], np.ones((n_classes, 1)), n_classes)


def problem_classes(n_problems: int) -> Array:
    """The class that each problem against the rest is for: a lone one is for the second of two."""
    return np.arange(n_problems) if n_problems > 1 else np.arange(1, 2)


def positive_classes(n_classes: int) -> Array:
    """The same for the machines of `one_against_all`."""
    return problem_classes(1 if n_classes == 2 else n_classes)


def from_book(book: Array) -> Code:
    """`book` has a row of -1, 0 and +1 for each class."""
    return Code(
        np.tile(np.arange(book.shape[1]), (len(book), 1)), book.astype(float), book.shape[1]
    )


def random_book(n_classes: int, n_machines: int, random: np.random.RandomState) -> Array:
    """Distinct code words and no constant column, with more machines if these need them."""
    n_machines = max(n_machines, (n_classes - 1).bit_length())
    require_memory(24 * n_classes * n_machines, f"A code book for {n_classes:,} classes")
    book, seen = random.uniform(size=(n_classes, n_machines)) > 0.5, set()
    for word in book:
        while word.tobytes() in seen:
            word ^= random.uniform(size=n_machines) > 0.5
        seen.add(word.tobytes())
    for column in book.T:
        if column.all() or not column.any():  # it tells no words apart, so any change is safe
            column[random.permutation(n_classes)[: n_classes // 2]] ^= True
    return np.where(book, 1.0, -1.0)


def check_book(given: ArrayLike, n_classes: int) -> Array:
    book = np.array(given, float)
    if book.ndim != 2 or len(book) != n_classes or not np.isin(book, [-1, 0, 1]).all():
        raise ValueError(
            f"code_book must have a row of -1, 0 and 1 for each of the {n_classes} classes."
        )
    if not (book < 0).any():
        book = 2 * book - 1
    if len(np.unique(book, axis=0)) < n_classes:
        raise ValueError("code_book has equal rows: those classes could not be told apart.")
    if (np.ptp(book, axis=0) < 2).any():
        raise ValueError("code_book has a column without classes on both sides.")
    return book
