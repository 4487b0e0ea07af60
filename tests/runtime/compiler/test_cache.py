import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastcls

# Prints the result, and whether it came from the cache.
PROGRAM = """
import numpy as np
from fastcls.kernels.pairwise import gram
from fastcls.kernels import gram_matrix
value = gram_matrix(np.array([[1, 2]], "{}"), kernel="linear")
print(value[0, 0], bool(gram._fill_strip.launch.stats.cache_hits))
"""
SINGLE, DOUBLE = PROGRAM.format("float32"), PROGRAM.format("float64")


@pytest.mark.slow
def test_concurrent_writers_then_a_truncated_entry(python, tmp_path):
    def run(code):
        return python(code, NUMBA_CACHE_DIR=tmp_path)

    with ThreadPoolExecutor() as pool:
        assert all(out.startswith("5.0") for out in pool.map(run, [SINGLE, DOUBLE, DOUBLE]))
    assert run(SINGLE) == run(DOUBLE) == "5.0 True"
    for entry in tmp_path.rglob("fastcls.*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert [run(DOUBLE), run(DOUBLE)] == ["5.0 False", "5.0 True"]


def test_a_change_in_a_callee_is_noticed(python, tmp_path):
    shutil.copytree(Path(fastcls.__file__).parent, tmp_path / "fastcls")
    assert python(DOUBLE, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") == "5.0 False"
    callee = tmp_path / "fastcls/kernels/pairwise/kernel_functions.py"
    callee.write_text(callee.read_text().replace("fma(x, y, total)", "fma(x, y + y, total)"))
    assert python(DOUBLE, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") == "10.0 False"


def test_a_warm_cache_serves_read_only(python, tmp_path):
    assert python(DOUBLE, NUMBA_CACHE_DIR=tmp_path) == "5.0 False"
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for path in before:
        path.chmod(0o555)
    assert python(DOUBLE, NUMBA_CACHE_DIR=tmp_path) == "5.0 True"
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_no_writable_folder(python, tmp_path):
    (tmp_path / "file").touch()
    assert python(DOUBLE, NUMBA_CACHE_DIR=tmp_path / "file") == "5.0 False"


def changed(text):
    return text.replace("fma(x, y, total)", "fma(x, y + y, total)")


@pytest.mark.slow
def test_an_upgraded_archive_is_noticed(python, tmp_path):
    package, results = Path(fastcls.__file__).parent, []
    for change in str, changed:
        with zipfile.ZipFile(tmp_path / "fastcls.zip", "w") as archive:
            for source in package.rglob("*.py"):
                archive.writestr(
                    str(source.relative_to(package.parent)), change(source.read_text())
                )
        code = f"import sys; sys.path.insert(0, 'fastcls.zip'){DOUBLE}"
        results.append(python(code, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache"))
    assert results == ["5.0 False", "10.0 False"]


def test_a_change_between_two_imports_is_noticed_and_not_cached(python, tmp_path):
    shutil.copytree(Path(fastcls.__file__).parent, tmp_path / "fastcls")
    settings = {"cwd": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache"}
    callee = tmp_path / "fastcls/kernels/pairwise/kernel_functions.py"
    text = callee.read_text()
    assert python(DOUBLE, **settings) == "5.0 False"
    change = (
        f"import fastcls.runtime.compiler.jit; open({str(callee)!r}, 'w').write({changed(text)!r})"
    )
    assert python(change + DOUBLE, **settings) == "10.0 False"
    callee.write_text(text)
    assert python(DOUBLE, **settings) == "5.0 True"


def test_a_disabled_compiler_is_named(python):
    code = "import pytest; print(pytest.raises(RuntimeError, __import__, 'fastcls.kernels').value)"
    assert "NUMBA_DISABLE_JIT" in python(code, NUMBA_DISABLE_JIT=1)
