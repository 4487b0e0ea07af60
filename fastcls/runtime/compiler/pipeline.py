"""Numba's compiler, less the work that kernels do not need: first calls wait for it."""

import functools
import gc
import os
from collections.abc import Callable
from typing import Any

from numba.core import compiler, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastcls.runtime.compiler.internals import NO_REFERENCE_COUNTS, UnassembledLibrary

OPTIONS = {"nopython": True, "error_model": "numpy"} | NO_REFERENCE_COUNTS

# Kernels have no array expressions, closures or `with` blocks, and LLVM does the inlining.
_UNUSED_PASSES = (
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.WithLifting,
)

if os.name == "posix":  # a child forked in the midst of another thread's compile would hang
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class Pipeline(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.passes = [step for step in manager.passes if step[0] not in _UNUSED_PASSES]
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Compiling makes millions of lasting objects, which the collector would walk in vain."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


@functools.cache
def translate(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """`function` as LLVM IR, for these argument types."""
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, OPTIONS | {"forceinline": True})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = UnassembledLibrary(target.codegen(), function.__qualname__)
    return Pipeline(typing, target, library, arguments, None, flags, {}).compile_extra(function)
