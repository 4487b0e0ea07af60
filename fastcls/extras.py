"""Optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = f"This needs fastcls's extra '{extra}': in a clone, run pip install '.[{extra}]'."
        raise ImportError(message) from error
