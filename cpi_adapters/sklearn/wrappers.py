"""scikit-learn's estimators that wrap a forest of any library."""

from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from, unfitted, unsupported
from cpi_adapters.sklearn.pipelines import Steps, load_pipeline
from cpi_adapters.sklearn.trees import own_prediction
from cpi_engine.testing import native_leaves, native_predict

ORIGINAL_SCALE = (
    "The forest was fitted to a transformed target. Each leaf was transformed back, so losses are on the "
    "original scale of y."
)
TRANSFORMED_LATE = (
    "TransformedTargetRegressor transforms the whole forest's prediction back. This is the mean of the trees, each "
    "transformed back."
)


class WrapperAdapter:
    """Pipelines, parameter searches and TransformedTargetRegressor around any forest"""

    name = "sklearn-wrapper"

    def accepts(self, model: Any) -> bool:
        return descends_from(
            model, "sklearn", "Pipeline", "BaseSearchCV", "TransformedTargetRegressor", "FrozenEstimator"
        )

    def load(self, model: Any, training: cpi.Training | None, **options: Any) -> cpi.Forest:
        if descends_from(model, "sklearn", "Pipeline"):
            return load_pipeline(model, training, options)
        if descends_from(model, "sklearn", "TransformedTargetRegressor"):
            return _with_original_target(model, training, options)
        X, y, fit_weight = training or (None, None, None)
        return cpi.load_forest(_inner(model), X, y, fit_weight=fit_weight, **options)

    def native_leaves(self, model: Any, X: Any, **options: Any) -> Any:
        return native_leaves(_inner(model), _inner_rows(model, X), **options)

    def native_predict(self, model: Any, X: Any, **options: Any) -> Any:
        if descends_from(model, "sklearn", "TransformedTargetRegressor"):
            return own_prediction(model, X)
        inner, rows = _inner(model), _inner_rows(model, X)
        try:
            return native_predict(inner, rows, **options)
        except cpi.UnsupportedModelError:  # no adapter knows the model inside
            return own_prediction(inner, rows)


def _inner_rows(model: Any, X: Any) -> Any:
    return Steps(model)(X) if descends_from(model, "sklearn", "Pipeline") else X


def _inner(model: Any) -> Any:
    if descends_from(model, "sklearn", "Pipeline"):
        return model.steps[-1][1]
    if descends_from(model, "sklearn", "FrozenEstimator"):
        return model.estimator
    if getattr(model, "refit", True) is False:
        raise cpi.UnsupportedModelError(f"This {type(model).__name__} kept no model. Fit it with refit=True.")
    for name in ("best_estimator_", "regressor_"):
        if hasattr(model, name):
            return getattr(model, name)
    raise unfitted(model)


def _with_original_target(model: Any, training: cpi.Training | None, options: dict[str, Any]) -> cpi.Forest:
    inner, y = _inner(model), None
    if training is None:
        forest = cpi.load_forest(inner, **options)
    else:
        given = np.asarray(training.y).reshape(len(training.y), -1)
        precision = np.float32 if given.dtype == np.float32 else np.float64  # as in fit, which shows in the leaves
        y = cpi.Outcome([cpi.Target()] * given.shape[1], given).values
        transformed = np.asarray(model.transformer_.transform(y.T.astype(precision)))
        forest = cpi.load_forest(inner, training.X, transformed, fit_weight=training.fit_weight, **options)
    if forest.is_boosted:
        raise unsupported("TransformedTargetRegressor transforms the sum of these boosted trees, and not each tree.")
    if any(tree.value.shape[1] < forest.n_outputs for tree in forest.trees):
        raise unsupported(
            "Each target has its own trees here, so they cannot be transformed back together. To score them one by "
            "one, pass the inner regressor_ with the transformed y."
        )
    trees = []
    for tree in forest.trees:
        value = np.zeros(tree.value.shape)
        value[tree.is_leaf] = model.transformer_.inverse_transform(tree.value[tree.is_leaf])
        trees.append(tree.replace(value=value, raw_value=None, raw_outputs=None))
    # A mean on one scale is none on the other.
    record = cpi.Record(
        leaf_rule="within" if forest.record.leaf_rule == "mean" and forest.n_outputs == 1 else "unknown",
        fit_weight=forest.record.fit_weight,
        weights_known=forest.record.weights_known,
        exact_share=forest.record.exact_share,
        exact_with_missing=forest.record.exact_with_missing,
        y=y,
    )
    is_mean = forest.link in (None, "identity") and _is_affine(model.transformer_, forest)
    return forest.replace(
        trees=trees,
        record=record,
        notes=[*forest.notes, ORIGINAL_SCALE],
        link=None,
        base_score=None,
        prediction_note=forest.prediction_note if is_mean else TRANSFORMED_LATE,
    )


def _is_affine(transformer: Any, forest: cpi.Forest) -> bool:
    """Whether the way back is a straight line through the leaves and between them, so that it keeps their means."""
    leaves = np.concatenate([tree.value[tree.is_leaf] for tree in forest.trees])
    ends = leaves[leaves[:, 0].argmin()], leaves[leaves[:, 0].argmax()]
    points = np.concatenate([leaves, np.linspace(*ends, 101)])
    back = np.reshape(transformer.inverse_transform(points), points.shape)
    if not np.isfinite(back).all():
        return False
    centred, expected = points - points.mean(axis=0), back - back.mean(axis=0)
    misfit = centred @ np.linalg.lstsq(centred, expected, rcond=None)[0] - expected
    return bool((np.abs(misfit) <= 1e-9 * np.abs(back).max(axis=0)).all())
