"""Allocation for kernels, which cannot allocate for themselves."""

import ctypes
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import psutil

Array: TypeAlias = np.ndarray
Value = TypeVar("Value")
CACHE_LINE = 64
_TRIFLE = 2**27  # bytes that are not worth a question to the system


def _group_limits(root: Path, membership: Path) -> list[int]:
    """Those of the Linux control groups that hold this process, as a container's or a job's."""
    limits = []
    for line in membership.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (own := PurePosixPath(path.lstrip("/"))), *own.parents:
            with suppress(OSError, ValueError):  # it has no limit, or "max"
                limits.append(int((root / controller / group / name).read_text()))
    return limits


def available_memory() -> int:
    room = [psutil.virtual_memory().available]
    with suppress(OSError, AttributeError):  # only Linux has the rest
        used = (process := psutil.Process()).memory_info()
        if (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(most - used.vms)
        limits = _group_limits(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))
        room += [limit - (used.rss - used.shared) for limit in limits]
    return max(0, min(room))


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once what the system would grant lazily and then kill the process for."""
    if n_bytes > _TRIFLE and n_bytes > (available := available_memory()):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 2**30:,.1f} GiB of memory, "
            f"but only {available / 2**30:,.1f} GiB is available."
        )


def new_result(shape: tuple[int, ...], dtype: Any = float, make: Any = np.empty) -> np.ndarray:
    """An array whose size the inputs do not bound, such as rows by classes."""
    if (n_bytes := 8 * math.prod(shape)) > _TRIFLE:
        require_memory(n_bytes / 8 * np.dtype(dtype).itemsize, f"A result of shape {shape}")
    return make(shape, dtype)


def aligned(shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes > _TRIFLE:
        require_memory(n_bytes, f"A working array of shape {shape}")
    raw = (np.zeros if zeroed else np.empty)(n_bytes + CACHE_LINE, np.uint8)
    return np.ndarray(
        shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE
    )


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view: one compiled signature then takes writable and read-only input alike."""
    view = array.view()
    view.setflags(write=False)
    return view


class cached(Generic[Value]):
    """As `functools.cached_property`, without the lock that a forked child could find held."""

    def __init__(self, build: Callable[[Any], Value]) -> None:
        self.build = build

    def __get__(self, owner: object, _: type) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        return vars(owner).setdefault(self.build.__name__, self.build(owner))
