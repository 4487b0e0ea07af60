import ast
import graphlib
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import fastcls
from fastcls.__main__ import main

PACKAGE = Path(fastcls.__file__).parent
# A module imports only its own package, and those before it.
ORDER = """
    extras runtime.compiler runtime.memory runtime.simd runtime.parallel runtime.random runtime.tile
    runtime
    kernels.data kernels.stats kernels.solvers kernels.dense kernels.pairwise kernels.multiclass
    kernels.neighbors kernels.dann kernels.linear kernels.svm kernels.network kernels.prototypes
    kernels.densities kernels.discriminant kernels.preparation kernels.trees
    kernels.gaussian_process kernels.serial kernels
    estimators.common estimators.neighbors estimators.linear estimators.svm estimators.multiclass
    estimators.network estimators.prototypes estimators.densities estimators.discriminant
    estimators.preparation estimators.trees estimators.gaussian_process
    interop distributed plot commands
""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("_")
}


def _imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in MODULES else node.module for name in inner)


def _rank(module):
    own = (at for at, name in enumerate(ORDER) if f"{module}.".startswith(f"fastcls.{name}."))
    return next(own)


def test_imports_point_down():
    upward = [
        (module, other)
        for module in MODULES
        for other in _imports(module)
        if other in MODULES and _rank(other) > _rank(module)
    ]
    assert not upward


def test_no_module_is_in_a_cycle():
    graph = {module: MODULES.keys() & _imports(module) for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_each_library_stays_in_its_layer():
    for module, path in MODULES.items():
        libraries = {name.partition(".")[0] for name in _imports(module)}
        if module.startswith(("fastcls.runtime", "fastcls.kernels")):
            assert "sklearn" not in libraries, module
        if not module.startswith(("fastcls.runtime", "fastcls.commands.info")):
            assert not libraries & {"numba", "llvmlite"}, module
        if module.startswith("fastcls.runtime") and not module.endswith("internals"):
            private = re.findall(r"\b(?!self|vars)\w+\._[a-z]\w+", path.read_text())
            assert set(private) <= {"loop._deadline"}, module


def test_the_tests_mirror_the_packages():
    for layer in "kernels", "estimators", "runtime":
        for package in (PACKAGE / layer).glob("*/__init__.py"):
            assert any(Path(__file__).parent.glob(f"{layer}/{package.parent.name}/test_*.py")), (
                package
            )


def test_imports_are_lazy(python):
    code = """
        import sys, fastcls
        print("numba" in sys.modules, fastcls.kernels.__name__, "sklearn" in sys.modules)
    """
    assert python(code) == "False fastcls.kernels False"


@pytest.mark.parametrize(
    ("name", "needs", "extra"), [("plot", "matplotlib", "plot"), ("distributed", "dask", "dask")]
)
def test_a_missing_extra_is_named(name, needs, extra, python):
    code = f"""
        import sys, pytest
        sys.modules["{needs}"] = None
        print(pytest.raises(ImportError, __import__, "fastcls.{name}").value)
    """
    assert f"pip install '.[{extra}]'" in python(code)


def test_info(capsys):
    main(["info"])
    assert re.search(
        r"vector width +\d+ bits.*threads +\d.*cache folder", capsys.readouterr().out, re.S
    )


@pytest.mark.slow
def test_warmup_leaves_nothing_for_the_demo_to_compile(python):
    main(["warmup"])
    code = """
        from numba.core import event
        from fastcls.__main__ import main
        with event.install_recorder("numba:compile") as compiled:
            main(["compare"])
        assert not compiled.buffer
    """
    table = python(code)
    for name in fastcls.__all__:
        assert float(re.search(rf"^{name} \D*(\S+)", table, re.M)[1]) < 0.2


@pytest.mark.parametrize(
    "page",
    [PACKAGE.parent / "README.md", *sorted(PACKAGE.parent.glob("docs/*.md"))],
    ids=lambda p: p.name,
)
def test_pages_have_working_examples_and_links(page):
    text = page.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    pyplot.close("all")
    assert all(
        (page.parent / link).exists() for link in re.findall(r"\]\(([\w/.-]+\.(?:md|png|py))", text)
    )
