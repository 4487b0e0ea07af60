import numpy as np
import pytest

from fastcls.kernels.multiclass.coding import random_book
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime.parallel.threads import Threads


@pytest.mark.parametrize(("n_classes", "n_bits"), [(4, 2), (4, 0), (2, 5), (3, 9), (64, 6)])
def test_random_books_have_distinct_words_and_no_constant_column(n_classes, n_bits):
    for seed in range(30):
        book = random_book(n_classes, n_bits, np.random.RandomState(seed))
        assert len(np.unique(book, axis=0)) == n_classes
        assert np.ptp(book, axis=0).all()


def test_softmax_keeps_a_winner_that_rounding_would_tie():
    assert softmax(np.array([[0, 1e-20, 0]]), Threads()).argmax() == 1
