"""Allocation for kernels, which cannot allocate for themselves."""

import math
from typing import Any

import numpy as np
import psutil

CACHE_LINE = 64


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once what the system would grant lazily and then kill the process for."""
    if n_bytes > 2**27 and n_bytes > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 2**30:,.1f} GiB of memory, "
            f"but only {available / 2**30:,.1f} GiB is available."
        )


def aligned(shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    require_memory(n_bytes, f"A working array of shape {shape}")
    raw = (np.zeros if zeroed else np.empty)(n_bytes + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view: one compiled signature then takes writable and read-only input alike."""
    view = array.view()
    view.setflags(write=False)
    return view
