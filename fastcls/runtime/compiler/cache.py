"""The disk cache of compiled kernels.

Numba's own cache misses changes in a callee's file, and its shared index lets concurrent
processes cross their entries. Here the folder is named after every source file that can be
compiled, and an entry is one checksummed file, named after what it holds and renamed into place.
A process whose sources change between two of its imports stops using the cache.
"""

import hashlib
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import chain
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching
from numba.misc.appdirs import user_cache_dir

from fastcls.runtime.compiler import target
from fastcls.runtime.compiler.internals import dump_compiled, load_compiled

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LAYERS = "runtime", "kernels"


def _sources(folder: Traversable, package: str) -> Iterator[tuple[str, Traversable]]:
    """Each module's name and file, in a folder or an archive."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        stem, _, ending = entry.name.partition(".")
        if ending in ("py", "pyc"):
            yield package if stem == "__init__" else f"{package}.{stem}", entry
        elif entry.is_dir() and stem != "__pycache__":
            yield from _sources(entry, f"{package}.{stem}")


class _Sources:
    """The files as they were at the first import. A later import may find others."""

    def __init__(self) -> None:
        layers = (_sources(files("fastcls") / name, f"fastcls.{name}") for name in _LAYERS)
        self.unimported = {name: (file, file.read_bytes()) for name, file in chain(*layers)}
        self.digest = hashlib.sha256(b"\0".join(text for _, text in self.unimported.values()))
        self._are_current, self._n_modules = __name__ in self.unimported, 0

    def are_current(self) -> bool:
        """Whether each module that was imported so far came from those files."""
        if len(sys.modules) != self._n_modules:
            self._n_modules = len(sys.modules)
            for name in [name for name in list(self.unimported) if name in sys.modules]:
                try:
                    file, text = self.unimported.pop(name)
                    self._are_current &= file.read_bytes() == text
                except KeyError:  # another thread has checked it
                    pass
                except OSError:
                    self._are_current = False
        return self._are_current


SOURCES = _Sources()


def _stamp() -> str:
    """A hash of everything, the signature aside, that decides the machine code."""
    config = numba.config
    settings = (
        (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
        (target.TRIPLE, target.CPU_NAME, target.CPU_FEATURES),
        (bool(config.BOUNDSCHECK), config.OPT, config.LOOP_VECTORIZE, config.SLP_VECTORIZE),
    )
    return hashlib.sha256(repr(settings).encode() + SOURCES.digest.digest()).hexdigest()[:20]


FOLDER = Path(numba.config.CACHE_DIR or user_cache_dir(), "fastcls", _stamp())


class CodeCache(caching.NullCache):
    """The entries of one function. A damaged entry or an unusable folder only costs a compile."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, signature: Any) -> Path:
        return FOLDER / f"{self.name}-{hashlib.sha256(str(signature).encode()).hexdigest()[:20]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not SOURCES.are_current():
            return None
        try:
            entry = self._path(signature).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return load_compiled(context, payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not SOURCES.are_current():
            return
        payload = dump_compiled(compiled)
        draft = FOLDER / f"draft-{uuid.uuid4().hex}"
        with suppress(OSError):
            FOLDER.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, self._path(signature))
            finally:
                draft.unlink(missing_ok=True)
