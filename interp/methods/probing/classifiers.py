"""The classifiers and regressions that can serve as a probe."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Shaped

from interp.core.errors import InterpError, listing
from interp.stats.logistic import LinearProbe, fit_logistic
from interp.stats.ridge import ridge_weights
from interp.stats.training import TrainingSet, have_equal_means, standardised

BUILT_IN = ("logistic", "centroid", "cosine")

Scorer = Callable[[np.ndarray], np.ndarray]
"""Gives each row of features a score. A higher one means more like the positive class, or a higher number."""

Fitter = Callable[[TrainingSet, np.ndarray], Scorer]
"""Fits a probe to features and labels."""


def fitter(classifier: Any, c: float, seed: int, number: bool = False) -> Fitter:
    """Return the function that fits one of `BUILT_IN`, or a scikit-learn classifier given as an object or by name.

    For a `number`, `logistic` stands for ridge regression, and scikit-learn's must be a regressor. All of them see
    standardised features.
    """
    require_positive(c)
    if number and classifier == "logistic":
        return lambda training, values: _ridge_scorer(training.features, values, c)
    if number:
        return _scikit_learn_fitter(_regressor(classifier), seed, number)
    if classifier == "logistic":
        return lambda training, labels: fit_logistic(training, labels, c).scores
    if classifier == "centroid":
        return lambda training, labels: fit_centroids(training.features, labels).scores
    if classifier == "cosine":
        return lambda training, labels: cosine_scorer(training.features, labels)
    return _scikit_learn_fitter(_classifier(classifier), seed, number)


def linear_weights(
    features: Float[np.ndarray, "clip d"], labels: Shaped[np.ndarray, " clip"], c: float
) -> Float[np.ndarray, " d"]:
    """Return the default probe's weights on unstandardised features: logistic for booleans, and ridge for numbers."""
    require_positive(c)
    if labels.dtype == bool:
        return fit_logistic(features, labels, c).weights
    return ridge_weights(features, labels[None], c, np.float64)[:, 0]


def require_positive(c: float) -> None:
    if not 0 < c < np.inf:
        raise InterpError(f"c is {c}; it must be a positive number")


def _ridge_scorer(features: Float[np.ndarray, "clip d"], values: Float[np.ndarray, " clip"], c: float) -> Scorer:
    # In standard deviations, because a `LinearProbe` rounds its scores, and a number may have any unit.
    mean, unit = values.mean(), values.std()
    probe = LinearProbe(features.mean(axis=0, dtype=np.float64), linear_weights(features, values, c) / unit, 0.0)
    return lambda others: mean + unit * probe.scores(others)


def fit_centroids(features: Float[np.ndarray, "clip d"], labels: Bool[np.ndarray, " clip"]) -> LinearProbe:
    """Fit a nearest-centroid probe, whose score is ½‖x − negative centroid‖² − ½‖x − positive centroid‖²."""
    x, centre, scale = standardised(features)
    positive = x[labels].mean(axis=0)
    negative = x[~labels].mean(axis=0)
    return LinearProbe(centre, (positive - negative) * scale, float(negative @ negative - positive @ positive) / 2)


def cosine_scorer(features: Float[np.ndarray, "clip d"], labels: Bool[np.ndarray, " clip"]) -> Scorer:
    """Fit a nearest-centroid probe by angle, whose score is cos(x, positive centroid) − cos(x, negative centroid).

    Standardising puts the two centroids on opposite sides of the origin, so that is twice the first cosine.
    """
    x, centre, scale = standardised(features)
    if have_equal_means(x, labels):
        return lambda others: np.zeros(len(others))
    positive = x[labels].mean(axis=0)
    positive /= np.linalg.norm(positive)

    def scores(others: Float[np.ndarray, "row d"]) -> Float[np.ndarray, " row"]:
        rows = (others - centre) * scale
        lengths = np.linalg.norm(rows, axis=1)
        cosines = np.divide(rows @ positive, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        return np.round(2 * cosines, 10)  # So that equal rows tie.

    return scores


def _named(estimator: Any, kind: str) -> Any:
    """Return the estimator that was given, or scikit-learn's of that name and kind. An unknown name gives None."""
    from sklearn.utils import all_estimators

    if not isinstance(estimator, str):
        return estimator
    try:
        return dict(all_estimators(kind))[estimator]()
    except (KeyError, TypeError):
        return None


def _regressor(classifier: Any) -> Any:
    from sklearn.base import BaseEstimator, is_regressor

    estimator = _named(classifier, "regressor")
    if not (isinstance(estimator, BaseEstimator) and is_regressor(estimator)):
        raise InterpError(
            f"the classifier {classifier!r} cannot predict a number; leave it out for ridge regression, or give a "
            "scikit-learn regressor, such as 'SVR' or Lasso(alpha=0.1)"
        )
    return estimator


def _classifier(classifier: Any) -> Any:
    """Return the scikit-learn classifier that was given or named, if it can rank clips."""
    estimator = _named(classifier, "classifier")
    gives_scores = hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")
    if isinstance(estimator, type) or not gives_scores:
        raise InterpError(
            f"the classifier {classifier!r} cannot rank clips; give {listing(BUILT_IN)}, or a scikit-learn "
            "classifier with decision_function or predict_proba, such as 'LinearSVC' or LinearSVC(C=0.1)"
        )
    return estimator


def _scikit_learn_fitter(estimator: Any, seed: int, number: bool) -> Fitter:
    from sklearn.base import clone

    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]

    def fit(training: TrainingSet, labels: Shaped[np.ndarray, " clip"]) -> Scorer:
        x, centre, scale = standardised(training.features)
        if not scale.any():
            return lambda others: np.full(len(others), labels.mean() if number else 0.0)
        try:
            fitted = clone(estimator).set_params(**dict.fromkeys(unseeded, seed)).fit(x, labels)
        except ValueError as error:
            raise InterpError(f"{estimator} cannot be fitted on {len(x)} clips ({error}); try another") from error
        # Scores are rounded, as a `LinearProbe`'s are, so that equal rows tie.
        if number:
            unit = labels.std()
            return lambda others: unit * np.round(fitted.predict((others - centre) * scale).ravel() / unit, 10)
        if hasattr(fitted, "decision_function"):
            return lambda others: np.round(fitted.decision_function((others - centre) * scale), 10)
        return lambda others: np.round(fitted.predict_proba((others - centre) * scale)[:, 1], 10)

    return fit
