import copy
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import sklearn.discriminant_analysis
import sklearn.ensemble
import sklearn.linear_model
import sklearn.neighbors
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import fastcls
from fastcls.estimators.common.state import default_parameters
from fastcls.interop.namesakes import HOMES, ORIGINALS
from tests.interop.test_export import NAMESAKES, X, queries, y
from tests.models import outputs


@pytest.fixture
def patched():
    fastcls.patch_sklearn()
    yield
    fastcls.unpatch_sklearn()
    assert all(getattr(home, name) is ORIGINALS[name] for name, home in HOMES.items())


@pytest.mark.parametrize("ours", NAMESAKES, ids=lambda model: type(model).__name__)
def test_a_stand_in_is_ours_with_scikit_learns_signature(ours, patched, caplog):
    name = type(ours).__name__
    kind, defaults = getattr(HOMES[name], name), default_parameters(ORIGINALS[name])
    assert default_parameters(kind) == defaults
    given = {
        key: value
        for key, value in ours.get_params(False).items()
        if key in defaults and value != default_parameters(type(ours))[key]
    }
    given |= {"random_state": 0} if "random_state" in defaults else {}
    model = kind(**given)
    with pytest.raises(NotFittedError):
        outputs(model, queries)
    expected = outputs(type(ours)(**given).fit(X, y), queries)
    assert isinstance(model, type(ours))
    for own in model.fit(X, y), pickle.loads(pickle.dumps(model)), clone(model).fit(X, y):
        assert_array_equal(outputs(own, queries), expected)
    assert f"{name}.fit ran in fastcls" in caplog.text
    assert type(fastcls.to_sklearn(model)) is ORIGINALS[name]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearSVC", {"multi_class": "crammer_singer", "random_state": 0}),
        ("KNeighborsClassifier", {"metric": "canberra"}),
    ],
)
def test_what_we_lack_falls_back(name, settings, patched, caplog):
    kind, theirs = getattr(HOMES[name], name), ORIGINALS[name](**settings).fit(X, y)
    model = kind(**settings)
    assert model.fit(X, y) is model and type(model) is kind
    assert f"{name}.fit ran in scikit-learn" in caplog.text
    for own in (
        model,
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        clone(model).fit(X, y),
    ):
        assert_allclose(outputs(own, queries), outputs(theirs, queries))
        assert own.score(X, y) == theirs.score(X, y)
        assert_array_equal(own.classes_, theirs.classes_)
    assert type(fastcls.to_sklearn(model)) is ORIGINALS[name]
    with pytest.raises(ValueError, match="not supported"):
        getattr(fastcls, name)(**settings).fit(X, y)


def test_a_search_runs_each_candidate_where_it_can(patched, caplog):
    grid = {"metric": ["euclidean", "canberra"]}
    search = GridSearchCV(sklearn.neighbors.KNeighborsClassifier(), grid, cv=2, refit=False)
    assert np.isfinite(search.fit(X, y).cv_results_["mean_test_score"]).all()
    fastcls.unpatch_sklearn()
    assert "2 x KNeighborsClassifier.fit in fastcls" in caplog.text
    assert "2 x KNeighborsClassifier.fit in scikit-learn (metric='canberra'" in caplog.text


def test_parameters_follow_a_model_that_fell_back(patched):
    model = sklearn.neighbors.KNeighborsClassifier(metric="canberra").fit(X, y)
    assert model.set_params(n_neighbors=1).score(X, y) == 1


def test_bad_input_gets_scikit_learns_error_and_loses_nothing(patched):
    model = sklearn.svm.SVC().fit(X, y)
    expected = model.predict(queries)
    with pytest.raises(ValueError, match="The 'C' parameter of SVC"):
        model.set_params(C=-1).fit(X, y)
    with pytest.raises(ValueError, match="features"):
        model.predict(queries[:, 1:])
    assert_array_equal(model.predict(queries), expected)
    assert not hasattr(model, "predict_proba") and not hasattr(model, "coef_")


def test_a_subclass_builds_on_scikit_learns_class(patched):
    class Counting(sklearn.ensemble.RandomForestClassifier):
        def __init__(self, n_estimators=3):
            sklearn.ensemble.RandomForestClassifier.__init__(self, n_estimators)

        def fit(self, X, y):
            sklearn.ensemble.RandomForestClassifier.fit(self, X, y)
            self.count_ = len(self._validate_X_predict(X))
            return self

    model = Counting().fit(X, y)
    assert isinstance(model, sklearn.ensemble.RandomForestClassifier)
    assert not isinstance(model, fastcls.RandomForestClassifier)
    assert model.count_ == len(model.predict(X))


def test_scikit_learns_own_models_still_pickle(patched):
    theirs = ORIGINALS["LinearDiscriminantAnalysis"]().fit(X, y)
    stored = pickle.dumps(theirs)
    assert b"fastcls" not in stored
    assert_array_equal(pickle.loads(stored).transform(queries), theirs.transform(queries))
    fastcls.unpatch_sklearn()
    assert type(pickle.loads(stored)) is type(theirs)


def run(*arguments, cwd, code):
    (cwd / "program.py").write_text(textwrap.dedent(code))
    command = [sys.executable, "-m", "fastcls", "run", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)


@pytest.mark.parametrize("how", [["program.py"], ["-m", "program"]])
def test_run_passes_on_arguments_and_the_exit_status(how, tmp_path):
    code = """
        import sys
        from sklearn.svm import SVC
        print(__name__, *sys.argv[1:], SVC().fit([[0], [1]], [3, 4]).predict([[0.9]])[0])
        sys.exit(7)
    """
    done = run(*how, "-m", "--help", "-q", cwd=tmp_path, code=code)
    assert (done.returncode, done.stdout) == (7, "__main__ -m --help -q 4\n")
    assert "SVC.fit ran in fastcls" in done.stderr and "1 x SVC.fit in fastcls" in done.stderr


@pytest.mark.slow
def test_joblibs_workers_are_patched_and_a_pickle_needs_no_patch(tmp_path, python):
    (tmp_path / "library.py").write_text(
        "def fit(X, y):\n    from sklearn.svm import SVC\n    return SVC().fit(X, y)"
    )
    code = """
        import joblib, library
        from sklearn.datasets import load_iris
        from sklearn.model_selection import cross_val_score
        from sklearn.linear_model import LogisticRegression
        X, y = load_iris(return_X_y=True)
        assert cross_val_score(LogisticRegression(), X, y, cv=3, n_jobs=2).min() > 0.9
        joblib.dump(joblib.Parallel(2)([joblib.delayed(library.fit)(X, y)] * 2)[0], "model")
    """
    summary = run("program.py", cwd=tmp_path, code=code).stderr
    assert "3 x LogisticRegression.fit in fastcls" in summary, summary
    assert "2 x SVC.fit in fastcls" in summary
    assert (
        python("import joblib; print(joblib.load('model').predict([[5, 3, 1, 0]]))", tmp_path)
        == "[0]"
    )


@pytest.mark.slow
def test_other_libraries_keep_working(tmp_path):
    for name in "imblearn", "shap", "skl2onnx":
        pytest.importorskip(name)
    code = """
        import shap, skl2onnx
        from imblearn import ensemble, over_sampling, pipeline, under_sampling
        from sklearn.datasets import make_classification
        from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
        from sklearn.svm import SVC
        X, y = make_classification(400, weights=[0.8], class_sep=2, random_state=0)
        for model in [
            ensemble.BalancedRandomForestClassifier(5, oob_score=False, random_state=0),
            ensemble.BalancedBaggingClassifier(random_state=0),
            ensemble.EasyEnsembleClassifier(2, random_state=0),
            ensemble.RUSBoostClassifier(n_estimators=5, random_state=0),
            pipeline.make_pipeline(over_sampling.SVMSMOTE(random_state=0), SVC()),
            pipeline.make_pipeline(under_sampling.CondensedNearestNeighbour(random_state=0), SVC()),
            pipeline.make_pipeline(under_sampling.InstanceHardnessThreshold(random_state=0), SVC()),
        ]:
            assert model.fit(X, y).score(X, y) > 0.8, model
        for model in RandomForestClassifier(5), HistGradientBoostingClassifier(max_iter=5):
            shap.TreeExplainer(model.fit(X, y)).shap_values(X[:9])
        for model in RandomForestClassifier(5), SVC():
            skl2onnx.to_onnx(model.fit(X, y), X[:1].astype("f4"))
    """
    done = run("program.py", cwd=tmp_path, code=code)
    assert done.returncode == 0, done.stderr
    assert "SVC.fit in fastcls" in done.stderr
