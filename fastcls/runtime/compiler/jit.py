"""The three kinds of compiled function, and the one set of options that they share.

- `primitive`: emits LLVM instructions.
- `inline`: Python code that compiled code calls. It is only translated to LLVM IR. Numba would
  optimise and assemble each level of a call chain again, which multiplies the compile time.
- `entry_point`: compiled code that Python calls. It is optimised with its callees, and cached.

Compiled code cannot allocate, so it counts no references and threads share no counters.
There is no fastmath: code that wants a fused or reordered sum writes it out.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin

from fastcls.runtime.compiler.cache import SOURCES, CodeCache
from fastcls.runtime.compiler.internals import set_cache
from fastcls.runtime.compiler.pipeline import OPTIONS, Pipeline, translate

Function = TypeVar("Function", bound=Callable[..., Any])

# The result's type, and emit(context, builder, *values), which returns the result's value.
Lowering = tuple[Any, Callable[..., Any]]

_TEMPLATES: dict[Any, Any] = {}


def entry_point(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` for Python callers, on first use or from the cache, without the GIL."""
    dispatcher = numba.jit(**OPTIONS | {"nogil": True, "pipeline_class": Pipeline} | options)(
        function
    )
    if str(function.__module__).startswith("fastcls."):  # the cache watches only our own sources
        set_cache(dispatcher, CodeCache(f"{function.__module__}.{function.__qualname__}"))
    return dispatcher


def define(callee: Any, resolve: Callable[..., Lowering | None], *patterns: Any) -> None:
    """Let compiled code call `callee`; `resolve` maps the argument types to its lowering."""
    SOURCES.are_current()  # now, while the modules that were just imported are as they were read

    class Template(templates.AbstractTemplate):
        key = staticmethod(callee)
        prefer_literal = True

        def generic(self, arguments: Any, keywords: Any) -> Any:
            receiver = [self.this] if hasattr(self, "this") else []
            lowering = None if keywords else resolve(*receiver, *arguments)
            if lowering is None:
                return None
            return templates.signature(lowering[0], *arguments, recvr=next(iter(receiver), None))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, emit = resolve(*signature.args)  # type: ignore[misc]
        if len(values) < len(signature.args):  # Numba takes a tuple with no fields for no receiver
            values = [context.get_constant_undef(signature.args[0]), *values]
        result = emit(context, builder, *values)
        return context.get_dummy_value() if signature.return_type == types.none else result

    _TEMPLATES[callee] = Template
    templates.infer_global(callee, types.Function(Template))
    for pattern in patterns or [[types.VarArg(types.Any)]]:
        lower_builtin(callee, *pattern)(lower)


def primitive(resolve: Callable[..., Lowering | None]) -> Callable[..., Any]:
    """Define a function by its lowering: it is written over types, and called with values."""
    define(resolve, resolve)
    return resolve


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Lowering:
    callee = translate(function, tuple(map(types.unliteral, arguments)))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, values)

    return callee.signature.return_type, emit


def inline(function: Function) -> Function:
    """Make a function, or a method of a NamedTuple, callable from compiled code.

    Arguments are positional. A method is chosen by the tuple's class at compile time, so a
    metric or a kernel function passed as a NamedTuple costs nothing in the loop that uses it.
    """

    define(function, lambda *arguments: _call(function, arguments))
    return function


def by_kind(kind: type, special: Callable[..., Any]) -> Callable[[Function], Function]:
    """As `inline`, but a first argument of this NamedTuple class goes to `special` instead."""

    def decorate(usual: Function) -> Function:
        def resolve(*arguments: Any) -> Lowering:
            is_special = issubclass(getattr(arguments[0], "instance_class", object), kind)
            return _call(special if is_special else usual, arguments)

        define(usual, resolve)
        return usual

    return decorate


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        template = _TEMPLATES.get(getattr(owner.instance_class, name, None))
        return template and types.BoundFunction(template, owner)


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call an LLVM intrinsic; LLVM completes an overloaded one's name from the types."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)
