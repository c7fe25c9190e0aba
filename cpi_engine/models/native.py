"""The library's own routing and prediction, which are the oracle for ours."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import own_columns, renumbered, tried_rows
from cpi_engine.errors import UnsupportedModelError
from cpi_engine.models.hooks import Adapter
from cpi_engine.models.inputs import as_at_training
from cpi_engine.models.own_prediction import is_estimator
from cpi_engine.models.plugins import registry, takes
from cpi_engine.schema import Forest

ROWS_COMPARED = 100


def native_leaves(model: Any, X: Any, *, adapter: str | Adapter | None = None, **options: Any) -> Ints | None:
    """The leaf ids that the model's own library gives, rows by trees. None if its adapter cannot ask it.

    An adapter for a wrapper calls this on what it wraps.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> from cpi_engine.testing import native_leaves
    >>> native_leaves(model, X).shape
    (442, 30)
    """
    leaves = _ask("native_leaves", model, X, adapter, options)
    return None if leaves is None else np.asarray(leaves).astype(np.int64).reshape(len(leaves), -1)


def native_predict(model: Any, X: Any, *, adapter: str | Adapter | None = None, **options: Any) -> Floats | None:
    """The prediction of the model's own library, rows by outputs. None if its adapter cannot ask it.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from cpi_engine.testing import native_predict
    >>> native_predict(DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"]), [[2]]).tolist()
    [[0.0, 1.0]]
    """
    predicted = _ask("native_predict", model, X, adapter, options)
    return None if predicted is None else np.asarray(predicted, np.float64).reshape(len(predicted), -1)


def has_native_predict(model: Any, adapter: str | Adapter | None) -> bool:
    try:
        return hasattr(registry().choose(model, adapter), "native_predict")
    except UnsupportedModelError:
        return False


def _ask(method: str, model: Any, X: Any, adapter: str | Adapter | None, options: dict[str, Any]) -> Any:
    ask = None if isinstance(model, Forest) else getattr(registry().choose(model, adapter), method, None)
    return ask and ask(model, X, **{name: value for name, value in options.items() if takes(ask, name)})


def leaf_difference(ours: Ints, native: Ints) -> str | None:
    if ours.shape != native.shape:
        return f"the library gives leaves of shape {native.shape}, and the forest {ours.shape}"
    if (ours == native).all():
        return None
    row, tree = np.argwhere(ours != native)[0]
    return (
        f"{(ours != native).sum()} of {ours.size} leaves differ from the library's. The first is row {row} in "
        f"tree {tree}: leaf {ours[row, tree]}, where the library has {native[row, tree]}"
    )


def prediction_difference(forest: Forest, ours: Floats, native: Floats) -> str | None:
    if ours.shape != native.shape:
        return f"the library gives predictions of shape {native.shape}, and the forest {ours.shape}"
    tolerance = 1e-5
    if forest.link is not None:  # a library that adds in float32 may round once for each tree
        tolerance = max(tolerance, len(forest.trees) * 2.0**-24)
    gap = np.abs(ours - native).max()
    return None if gap <= tolerance * np.abs(ours).max() else f"the forest's prediction is off by up to {gap:.3g}"


def held_against_own_prediction(forest: Forest, model: Any, X: Any, **arguments: Any) -> Forest:
    """Add a note if the live model predicts something other than its trees, as a quantile forest does."""
    if isinstance(model, Forest | Path) or forest.prediction_note or forest.is_boosted:
        return forest
    rows = renumbered(tried_rows(own_columns(X, forest.inputs), ROWS_COMPARED))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # what there is to say about X is said when all of it is coded
        try:
            own = _own_answer(forest, model, as_at_training(forest, rows), arguments)
            difference = own is not None and prediction_difference(forest, forest.predict(rows), own)
        except Exception:  # we take forms of X that the library does not
            return forest
    note = (
        f"The model does not predict the mean of the trees that are scored here ({difference}). cpi.explain scores the "
        "model's own prediction."
    )
    return forest.replace(prediction_note=note, notes=[*forest.notes, note]) if difference else forest


def _own_answer(forest: Forest, model: Any, rows: Any, arguments: dict[str, Any]) -> Floats | None:
    has_options = any(name not in ("adapter", "in_bag") for name in arguments)
    if (
        has_options
        or not is_estimator(model)
        or forest.targets[0].times
        or bool(forest.classes) != hasattr(model, "predict_proba")
    ):
        return native_predict(model, rows, **arguments)
    answer = model.predict_proba(rows) if forest.classes else model.predict(rows)
    own = np.hstack(answer) if isinstance(answer, list) else np.reshape(answer, (len(answer), -1))
    # For several targets of two classes, a library may give one column each.
    return native_predict(model, rows, **arguments) if forest.classes and own.shape[1] == len(forest.targets) else own
