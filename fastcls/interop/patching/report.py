"""Saying what ran where. Every process appends its fits to one file, which the summary counts."""

import json
import logging
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_logger = logging.getLogger("fastcls")
_MOST_CHARACTERS = 200  # of a reason

ledger: str | None = None
_owner: int | None = None  # the process that logs
_logged: set[tuple[str, str]] = set()


def _log(line: str) -> None:
    if _logger.hasHandlers():
        _logger.handle(_logger.makeRecord("fastcls", logging.INFO, "", 0, line, (), None))
    else:
        print(f"fastcls: {line}", file=sys.stderr)


def _place(reason: str) -> str:
    return f"scikit-learn ({reason})" if reason else "fastcls"


def note(call: str, reason: str = "") -> None:
    """A call such as "SVC.fit" ran in fastcls; or, for some reason, in scikit-learn."""
    if ledger is None:
        return
    entry = call, " ".join(reason.split())[:_MOST_CHARACTERS]
    with suppress(FileNotFoundError), open(os.open(ledger, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(json.dumps(entry) + "\n")  # a worker may outlive the summary
    if os.getpid() == _owner and entry not in _logged:
        _logged.add(entry)
        _log(f"{call} ran in {_place(entry[1])}")


@contextmanager
def reporting() -> Iterator[None]:
    global ledger, _owner
    handle, ledger = tempfile.mkstemp(prefix="fastcls-")
    os.close(handle)
    path, _owner = Path(ledger), os.getpid()
    _logged.clear()
    try:
        yield
    finally:
        ledger = None
        if os.getpid() == _owner:
            counts = Counter(tuple(json.loads(line)) for line in path.read_text().splitlines())
            path.unlink()
            lines = [
                f"{n:8} x {call} in {_place(why)}" for (call, why), n in sorted(counts.items())
            ]
            _log("\n".join(["summary", *lines]) if lines else "no patched classifier was fitted")
