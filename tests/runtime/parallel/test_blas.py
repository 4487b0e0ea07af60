from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from fastcls.runtime.parallel.blas import _pools, blas_for


def sizes():
    return {pool["num_threads"] for pool in _pools().info()}


def test_overlapping_limits_leave_blas_as_it_was():
    before, first, second = sizes(), blas_for(9, 2), blas_for(9, 2)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        assert sizes() == {1}
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
    assert sizes() == before


def test_another_thread_can_set_limits_afterwards():
    def limited():
        with threadpool_limits(1):
            return sizes()

    with blas_for(9, 2):
        pass
    with ThreadPoolExecutor(1) as other:
        assert other.submit(limited).result() == {1}
