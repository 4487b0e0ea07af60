"""The disk cache of compiled kernels.

Numba's own cache misses changes in a callee's file, and its shared index lets concurrent
processes cross their entries. Here the folder is named after every source file that can be
compiled, and an entry is one checksummed file, named after what it holds and renamed into place.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

from fastcls.runtime import target

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _stamp() -> str:
    """A hash of everything, the signature aside, that decides the machine code."""
    config = numba.config
    settings = (
        (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
        (target.TRIPLE, target.CPU_NAME, target.CPU_FEATURES),
        (bool(config.BOUNDSCHECK), config.OPT, config.LOOP_VECTORIZE, config.SLP_VECTORIZE),
    )
    digest = hashlib.sha256(repr(settings).encode())
    for layer in "runtime", "kernels":
        for source in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


FOLDER = Path(numba.config.CACHE_DIR or user_cache_dir(), "fastcls", _stamp())


class KernelCache(caching.NullCache):
    """The entries of one function. A damaged entry or an unusable folder only costs a compile."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, signature: Any) -> Path:
        return FOLDER / f"{self.name}-{hashlib.sha256(str(signature).encode()).hexdigest()[:20]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            entry = self._path(signature).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = serialize.dumps(compiled._reduce())
        draft = FOLDER / f"draft-{uuid.uuid4().hex}"
        with suppress(OSError):
            FOLDER.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, self._path(signature))
            finally:
                draft.unlink(missing_ok=True)
