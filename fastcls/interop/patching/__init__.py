"""`patch_sklearn`: our classes in scikit-learn's modules, for programs that stay unchanged."""

import atexit
import copyreg
import pkgutil
from contextlib import ExitStack
from typing import Any

import joblib
from joblib.parallel import BACKENDS, LokyBackend

from fastcls.interop.namesakes import HOMES, ORIGINALS
from fastcls.interop.patching import report, stand_ins

_undo: ExitStack | None = None


class _PatchingBackend(LokyBackend):
    """joblib's workers are patched too, and report to the same file."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        own = {"initializer": _patch_worker, "initargs": (report.ledger,)}
        super().__init__(*arguments, **keywords if "initializer" in keywords else own | keywords)


class _ByName:
    """Pickles as whichever class has this name when it is loaded."""

    def __init__(self, kind: type) -> None:
        self.name = f"{kind.__module__}:{kind.__name__}"

    def __reduce__(self) -> tuple:
        return pkgutil.resolve_name, (self.name,)


def _reduce(estimator: Any) -> tuple:
    """For a class whose own module now has a stand-in under its name, which pickle would refuse."""
    return object.__new__, (_ByName(type(estimator)),), estimator.__getstate__()


def _swap_classes() -> ExitStack:
    undo = ExitStack()
    for name, home in HOMES.items():
        original = ORIGINALS[name]
        setattr(home, name, getattr(stand_ins, name))
        undo.callback(setattr, home, name, original)
        if original.__module__ == home.__name__:
            copyreg.pickle(original, _reduce)
            undo.callback(copyreg.dispatch_table.pop, original)
    undo.callback(joblib.register_parallel_backend, "loky", BACKENDS["loky"])
    joblib.register_parallel_backend("loky", _PatchingBackend)
    return undo


def _patch_worker(ledger: str | None) -> None:
    global _undo
    report.ledger = ledger
    _undo = _undo or _swap_classes()


def patch_sklearn(*, verbose: bool = True) -> None:
    """Put fastcls's classifiers in scikit-learn's place, for all imports from now on.

    Whatever fastcls does not implement falls back to scikit-learn's own estimator.

    Parameters
    ----------
    verbose : bool, default=True
        Log where each class first runs, and a summary at exit or at `unpatch_sklearn`.

    Examples
    --------
    >>> import fastcls
    >>> fastcls.patch_sklearn(verbose=False)
    >>> from sklearn.svm import SVC
    >>> isinstance(SVC(), fastcls.SVC)
    True
    >>> fastcls.unpatch_sklearn()
    """
    global _undo
    if _undo is None:
        _undo = _swap_classes()
        if verbose:
            _undo.enter_context(report.reporting())
        atexit.register(unpatch_sklearn)


def unpatch_sklearn() -> None:
    """Give scikit-learn its classes back. Names that were imported meanwhile keep working."""
    global _undo
    if _undo is not None:
        _undo.close()
        _undo = None
        atexit.unregister(unpatch_sklearn)
