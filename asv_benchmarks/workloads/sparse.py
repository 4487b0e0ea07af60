"""Sparse input for the classifiers that are usually dense."""

from functools import partial

from ..datasets import text_like
from .rows import rows_for

_TEXT = partial(text_like, 20_000, 2_000, 50_000, 4)


_ALL_CORES = {"n_jobs": -1}


def _on_text(title, path, goals, peer_settings=(), **parameters):
    peers = {"scikit-learn": (f"sklearn.{path}", parameters | dict(peer_settings))}
    return rows_for(
        f"Sparse {title}", _TEXT, goals, (f"fastcls.{path.split('.')[1]}", parameters), peers
    )


WORKLOADS = {
    **_on_text("SVC", "svm.SVC", (2, 2), cache_size=2000),
    **_on_text("kNN", "neighbors.KNeighborsClassifier", (None, 2, 5), {"n_jobs": -1}),
    **_on_text(
        "kNN, cosine", "neighbors.KNeighborsClassifier", (None, 2), {"n_jobs": -1}, metric="cosine"
    ),
    **_on_text("tree", "tree.DecisionTreeClassifier", (3, 2, 2), random_state=0),
    **_on_text("forest", "ensemble.RandomForestClassifier", (3, 2), _ALL_CORES, random_state=0),
    **_on_text("extra trees", "ensemble.ExtraTreesClassifier", (3, 2), _ALL_CORES, random_state=0),
    **_on_text("bagging", "ensemble.BaggingClassifier", (3, 2), _ALL_CORES, random_state=0),
    **_on_text("AdaBoost", "ensemble.AdaBoostClassifier", (3, 2), random_state=0),
    **_on_text("MLP", "neural_network.MLPClassifier", (2, 2), max_iter=2, random_state=0),
}
