"""Running a program unchanged, with our classes in scikit-learn's place."""

import runpy
import sys
from pathlib import Path

from fastcls.interop.patching import patch_sklearn


def run(program: list[str], is_module: bool, quiet: bool) -> None:
    """As `python` would run `program`, which is a script or a module and then its arguments."""
    if not (is_module or Path(program[0]).exists()):
        raise SystemExit(f"python -m fastcls run: cannot open {program[0]!r}")
    patch_sklearn(verbose=not quiet)
    sys.argv = program
    if is_module:
        runpy.run_module(program[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(program[0]).resolve().parent)
        runpy.run_path(program[0], run_name="__main__")
