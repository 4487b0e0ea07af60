"""Every private name of Numba's that fastcls uses. Look here first when Numba changes."""

import pickle
from typing import Any

import numba
from numba.core import caching, codegen, compiler, serialize
from numba.np.ufunc import parallel

if numba.config.DISABLE_JIT:
    raise RuntimeError("fastcls has no interpreted mode: unset NUMBA_DISABLE_JIT.")

NO_REFERENCE_COUNTS = {"_nrt": False}


def set_cache(dispatcher: Any, cache: caching.NullCache) -> None:
    dispatcher._cache = cache


def dump_compiled(compiled: compiler.CompileResult) -> bytes:
    return serialize.dumps(compiled._reduce())


def load_compiled(context: Any, payload: bytes) -> compiler.CompileResult:
    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))


def value_of(struct: Any) -> Any:
    """The LLVM value behind a struct that was filled field by field."""
    return struct._getvalue()


def numbas_limit() -> int:
    """What `numba.set_num_threads` allows. Asking too early would start Numba's own threads."""
    return numba.get_num_threads() if parallel._is_initialized else numba.config.NUMBA_NUM_THREADS


class UnassembledLibrary(codegen.JITCodeLibrary):
    """IR that exists only to be linked into its callers, which optimise it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:  # Numba would build a pipeline for those too
                passes, builder = self.codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
