"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns it."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastcls.extras import require

pyplot = require("matplotlib.pyplot", "plot")

_MARKERS = "os^Dv"
_MOST_IN_LEGEND = 30


def _axes(model: Any, needs: str, ax: Any) -> Any:
    check_is_fitted(model)
    if not hasattr(model, needs):
        raise TypeError(
            f"This picture needs a model with {needs}, which {type(model).__name__} lacks."
        )
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _label(ax: Any, across: Any, up: Any) -> None:
    """Names are shown as they are: matplotlib would read text between dollar signs as a formula."""
    ax.set_xlabel(str(across), parse_math=False, usetex=False)
    ax.set_ylabel(str(up), parse_math=False, usetex=False)


def _legend(ax: Any, handles: list[Any], names: Any) -> None:
    if len(handles) <= _MOST_IN_LEGEND:
        legend = ax.legend(
            handles,
            [""] * len(handles),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            ncols=1 + len(handles) // 18,
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=str(name), parse_math=False, usetex=False)


def _style(number: int) -> dict[str, str]:
    return {"color": f"C{number % 10}", "marker": _MARKERS[number // 10 % len(_MARKERS)]}


def _scatter(ax: Any, points: np.ndarray, y: Any, classes: np.ndarray, alpha: float = 0.6) -> None:
    if np.shape(y) != (len(points),) or not np.isin(y, classes).all():
        raise ValueError("y must hold one of the model's classes for each row.")
    size = float(np.clip(8000 / len(points), 2, 24))
    for number, label in enumerate(classes):
        ax.scatter(
            *points[np.asarray(y) == label].T, s=size, alpha=alpha, linewidths=0, **_style(number)
        )
    _legend(
        ax, [pyplot.Line2D([], [], linestyle="", **_style(n)) for n in range(len(classes))], classes
    )


def _pair(name: str, pair: Any, size: int) -> list[int]:
    if np.shape(pair) != (2,) or not np.isin(pair, range(size)).all():
        raise ValueError(f"{name} must be two positions below {size}, got {pair!r}.")
    return [int(position) for position in pair]


def _rows_on(ax: Any, model: Any, X: Any, y: Any, features: Any, alpha: float) -> list[int]:
    pair = _pair("features", features, model.n_features_in_)
    _scatter(ax, np.asarray(X, float)[:, pair], y, model.classes_, alpha)
    names = getattr(model, "feature_names_in_", None)
    _label(ax, *(f"feature {j}" if names is None else names[j] for j in pair))
    return pair


def discriminant_coordinates(
    model: Any, X: Any, y: Any, *, components: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """The rows in two coordinates of LDA, FDA or PDA; with only one, a histogram for each class."""
    ax, points = _axes(model, "explained_variance_ratio_", ax), np.asarray(model.transform(X))
    titles = [
        f"coordinate {n + 1} ({share:.0%})"
        for n, share in enumerate(model.explained_variance_ratio_)
    ]
    if points.shape[1] > 1:
        pair = _pair("components", components, points.shape[1])
        _scatter(ax, points[:, pair], y, model.classes_)
        _label(ax, *(titles[n] for n in pair))
        return ax
    edges, handles = np.histogram_bin_edges(points, 40), []
    for number, label in enumerate(model.classes_):
        counts = np.histogram(points[np.asarray(y) == label], edges)[0]
        handles.append(
            ax.stairs(counts, edges, fill=True, alpha=0.55, color=_style(number)["color"])
        )
    _legend(ax, handles, model.classes_)
    _label(ax, titles[0], "rows")
    return ax


def prototypes(
    model: Any, X: Any, y: Any, *, features: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """The prototypes of k-means or LVQ, outlined, over the rows."""
    ax = _axes(model, "prototypes_", ax)
    pair = _rows_on(ax, model, X, y, features, 0.4)
    for number, label in enumerate(model.classes_):
        own = model.prototypes_[model.prototype_labels_ == label][:, pair]
        ax.scatter(*own.T, s=110, edgecolors="black", zorder=3, **_style(number))
    return ax


def local_ellipses(
    model: Any, X: Any, y: Any, queries: Any, *, features: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """Around each query, the ellipse of DANN's metric that reaches its farthest voter.

    With more than two features it is the slice through the query.
    """
    ax = _axes(model, "local_metric", ax)
    pair, angles = _rows_on(ax, model, X, y, features, 0.6), np.linspace(0, 2 * np.pi, 100)
    metrics = model.local_metric(queries)[:, pair][:, :, pair]
    radii = model.kneighbors(queries)[0][:, -1]
    ax.autoscale_view()
    for centre, metric, radius in zip(
        np.asarray(queries, float)[:, pair], metrics, radii, strict=True
    ):
        values, axes = np.linalg.eigh(metric)
        lengths = radius / np.sqrt(np.maximum(values, 1e-6 * values.max() + 1e-300))
        outline = centre + np.c_[np.cos(angles), np.sin(angles)] * lengths @ axes.T
        ax.plot(*outline.T, color="black", linewidth=1.2, scalex=False, scaley=False)
        ax.plot(*centre, "k+")
    return ax


def prediction_strengths(
    model: Any, X: Any, y: Any = None, *, threshold: float = 0.3, ax: Any = None
) -> Any:
    """Golub's strength of each row's call, in order, by its class. With `y`, errors are crossed."""
    ax = _axes(model, "prediction_strength", ax)
    strengths, calls = model.prediction_strength(X), model.predict(X)
    places = np.argsort(np.argsort(-strengths, kind="stable")) + 1
    _scatter(ax, np.c_[places, strengths], calls, model.classes_, 1)
    if y is not None:
        is_wrong = calls != np.asarray(y)
        ax.scatter(
            places[is_wrong], strengths[is_wrong], s=80, color="black", marker="x", linewidths=1
        )
    ax.axhline(threshold, color="grey", linestyle="--")
    ax.set_ylim(0, 1.03)
    _label(ax, "rows, the strongest first" + " (x: wrong)" * (y is not None), "prediction strength")
    return ax


def error_against_k(model: Any, *, ax: Any = None) -> Any:
    """The cross-validated error of `KNeighborsClassifierCV`, with the chosen k marked."""
    ax = _axes(model, "n_neighbors_", ax)
    ax.plot(
        model.cv_results_["param_n_neighbors"], 1 - model.cv_results_["mean_test_score"], marker="."
    )
    ax.axvline(model.n_neighbors_, color="grey", linestyle="--")
    ax.locator_params(axis="x", integer=True)
    _label(ax, f"neighbours (chosen: {model.n_neighbors_})", "cross-validated error")
    return ax


def _curves(model: Any) -> tuple[dict[str, Any], int]:
    """What a fit recorded, and the number of its first step."""
    if hasattr(model, "train_score_"):
        sign, measure = (-1, "loss") if model.scoring == "loss" else (1, "score")
        scores = {"training": model.train_score_, "validation": model.validation_score_}
        return {f"{name} {measure}": sign * curve for name, curve in scores.items()}, 0
    if hasattr(model, "estimator_errors_"):
        return {"member's weighted error": model.estimator_errors_[: model.n_iter_]}, 1
    names = {"training loss": "loss_curve_", "validation accuracy": "validation_scores_"}
    return {name: getattr(model, attribute, None) for name, attribute in names.items()}, 1


def training_curves(model: Any, *, ax: Any = None) -> Any:
    """What the MLP, AdaBoost, or gradient boosting with early stopping recorded at each step."""
    check_is_fitted(model)
    curves, first = _curves(model)
    if not (curves := {name: own for name, own in curves.items() if own is not None and len(own)}):
        raise ValueError(f"This {type(model).__name__} recorded no training curve.")
    ax = _axes(model, "n_iter_", ax)
    handles = [ax.plot(first + np.arange(len(own)), own)[0] for own in curves.values()]
    ax.locator_params(axis="x", integer=True)
    _label(ax, "iteration", next(iter(curves)) if len(curves) == 1 else "")
    if len(curves) > 1:
        _legend(ax, handles, curves)
    return ax
