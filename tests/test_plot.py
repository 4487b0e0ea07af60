import runpy

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics import ConfusionMatrixDisplay

import fastcls
from fastcls import plot
from tests.conftest import ROOT

X, y = load_iris(return_X_y=True)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def test_coordinates_and_prototypes():
    model, ax = fastcls.LinearDiscriminantAnalysis().fit(X, y), pyplot.subplots()[1]
    assert plot.discriminant_coordinates(model, X, y, components=(1, 0), ax=ax) is ax
    assert_allclose(ax.collections[2].get_offsets(), model.transform(X[y == 2])[:, ::-1])
    assert len(plot.discriminant_coordinates(model.fit(X, y > 0), X, y > 0).patches) == 2
    model = fastcls.KMeansPrototypeClassifier(2, random_state=0).fit(X, y)
    assert_allclose(
        plot.prototypes(model, X, y, features=(2, 3)).collections[-1].get_offsets(),
        model.prototypes_[4:, 2:],
    )


def test_an_ellipse_reaches_the_farthest_voter():
    model, query = fastcls.DANNClassifier().fit(X[:, :2], y), X[70:71, :2]
    gaps = plot.local_ellipses(model, X[:, :2], y, query).lines[0].get_xydata() - query
    lengths = np.sqrt(np.einsum("ij,jk,ik->i", gaps, model.local_metric(query)[0], gaps))
    assert_allclose(lengths, model.kneighbors(query)[0][0, -1])


def test_curves():
    model = fastcls.KNeighborsClassifierCV().fit(X, y)
    assert plot.error_against_k(model).lines[0].get_ydata().min() == pytest.approx(
        1 - model.best_score_
    )
    model = fastcls.HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(X, y)
    assert_allclose(plot.training_curves(model).lines[1].get_ydata(), -model.validation_score_)
    with pytest.raises(ValueError, match="no training curve"):
        plot.training_curves(fastcls.GolubClassifier().fit(X, y))
    with pytest.raises(TypeError, match="prototypes_"):
        plot.prototypes(model, X, y)


def test_names_stay_text():
    names = [r"$\nonsense{$", "_hidden", "$1 or $2"]
    frame, labels = pd.DataFrame(X[:, :3], columns=names), np.array(names)[y]
    for ax in (
        plot.prototypes(fastcls.LVQClassifier().fit(frame, labels), frame, labels),
        plot.prediction_strengths(fastcls.GolubClassifier().fit(frame, labels), frame, labels),
    ):
        ax.figure.canvas.draw()
        assert [text.get_text() for text in ax.get_legend().get_texts()] == sorted(names)


@pytest.mark.parametrize(
    "model", [fastcls.SVC(), fastcls.ParzenClassifier(), fastcls.RandomForestClassifier(9)], ids=str
)
def test_scikit_learns_displays(model):
    model.fit(X[:, :2], y)
    assert (
        len(
            np.unique(
                DecisionBoundaryDisplay.from_estimator(
                    model, X[:, :2], response_method="predict"
                ).response
            )
        )
        == 3
    )
    assert ConfusionMatrixDisplay.from_estimator(model, X[:, :2], y).confusion_matrix.trace() > 110


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("vowel", "vowel", "LinearDiscriminantAnalysis() 0.316 0.556"),
        ("leukaemia", "golub", "test: 32 of 34 called, 0 wrong"),
        ("boundaries", "mixture", "Bayes rule: 0.210"),
    ],
)
def test_examples(name, data, expected, data_file, tmp_path, monkeypatch, capsys):
    np.savez(tmp_path / f"{data}.npz", **data_file(data))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name, f"{data}.npz"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert expected in " ".join(capsys.readouterr().out.split())
