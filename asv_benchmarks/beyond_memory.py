"""Fits on four times the workers' memory limit: python -m asv_benchmarks.beyond_memory"""

import time

import numpy as np

import fastcls

N_WORKERS, LIMIT, N_FEATURES, CHUNK_ROWS = 2, 10**9, 100, 50_000


def chunk(block_id):
    """Made anew for each pass, as if read from a store. The class is the row number's parity."""
    rows = np.random.default_rng(block_id[0]).random((CHUNK_ROWS, N_FEATURES))
    rows[::2] += 0.05
    return rows


def main():
    import dask.array as da  # asv imports every module here, in environments without Dask
    import psutil
    from distributed import Client, LocalCluster

    n_chunks = 4 * N_WORKERS * LIMIT // (8 * CHUNK_ROWS * N_FEATURES)
    X = da.map_blocks(
        chunk, chunks=((CHUNK_ROWS,) * n_chunks, (N_FEATURES,)), meta=np.empty((0, 0))
    )
    y, test = da.arange(len(X), chunks=CHUNK_ROWS) % 2, chunk([n_chunks])
    settings = {
        "threads_per_worker": 1,
        "memory_limit": LIMIT,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=N_WORKERS, **settings) as cluster, Client(cluster) as client:
        for model in (
            fastcls.LinearDiscriminantAnalysis(n_jobs=1),
            fastcls.LogisticRegression(n_jobs=1),
        ):
            start = time.perf_counter()
            score = fastcls.distributed.fit(model, X, y).score(test, np.arange(CHUNK_ROWS) % 2)
            held = max(client.run(lambda: psutil.Process().memory_info().rss).values())
            seconds = time.perf_counter() - start
            print(
                f"{type(model).__name__} on {X.nbytes / 1e9:.0f} GB: {seconds:.0f} s, "
                f"accuracy {score:.4f}, a worker then holds {held / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
