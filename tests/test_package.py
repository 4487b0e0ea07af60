import ast
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import fastcls
from fastcls.__main__ import main

PACKAGE = Path(fastcls.__file__).parent
FORBIDDEN = {
    "runtime": r"sklearn|fastcls\.(kernels|estimators|commands|distributed|plot)",
    "kernels": r"sklearn|llvmlite|numba\.|fastcls\.(estimators|commands|distributed|plot)",
    "estimators": r"llvmlite|numba|fastcls\.(commands|distributed|plot)",
    "distributed": r"llvmlite|numba|fastcls\.(commands|plot)",
    "plot.py": r"llvmlite|numba|fastcls\.(commands|distributed)",
}


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_imports_point_down(layer):
    for source in PACKAGE.glob(layer if layer.endswith(".py") else f"{layer}/**/*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert not re.match(FORBIDDEN[layer], module), source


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
