"""What every adapter must do."""

import tempfile
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import as_table, is_sparse
from cpi_engine.errors import DataMismatchError, InBagError
from cpi_engine.models import (
    Adapter,
    Training,
    adapt,
    as_at_training,
    leaf_difference,
    load_forest,
    native_leaves,
    native_predict,
    open_model,
    prediction_difference,
    registry,
)
from cpi_engine.schema import Forest

SPLITS_PROBED = 200


class _Skipped(Exception):
    pass


def check_adapter(
    adapter: Adapter | str,
    model: Any,
    X: Any,
    y: Any,
    *,
    prediction: Any = None,
    fit_weight: Any = None,
    **options: Any,
) -> dict[str, str]:
    """Check an adapter on one fitted model and its training data.

    Parameters
    ----------
    adapter
        An adapter, which need not be installed, or the name of an installed one.
    model, X, y, fit_weight, **options
        As for `load_forest`.
    prediction
        What the library predicts for X: numbers or class shares. By default the adapter's `native_predict` is asked.

    Returns
    -------
    dict
        Each check's name, and ``"passed"`` or why it was skipped.

    Raises
    ------
    AssertionError
        Naming every check that failed, and why.

    Examples
    --------
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> from cpi_engine.testing import check_adapter
    >>> check_adapter("sklearn", model, X, y)["leaves_match"]
    'passed'
    """
    chosen = registry().named(adapter) if isinstance(adapter, str) else adapter
    case = _Case(chosen, open_model(model, trust=False), Training(X, y, fit_weight), prediction, options)
    outcomes, failures = {}, []
    for name, check in CHECKS.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                problem = check(case)
        except _Skipped as reason:
            outcomes[name] = f"skipped: {reason}"
            continue
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        outcomes[name] = "passed"
        if problem:
            failures.append(f"{name}: {problem}")
    if failures:
        raise AssertionError("\n".join([f"The adapter failed {len(failures)} of {len(CHECKS)} checks.", *failures]))
    return outcomes


@dataclass
class _Case:
    adapter: Adapter
    model: Any
    given: Training
    prediction: Any
    options: dict[str, Any] = field(default_factory=dict)

    def load(self, training: Training | None) -> Forest:
        return adapt(self.model, training, adapter=self.adapter, **self.options)

    @cached_property
    def forest(self) -> Forest:
        return self.load(deepcopy(self.given))

    @cached_property
    def rows(self) -> Any:
        return as_at_training(self.forest, self.given.X)

    def compare_leaves(self, rows: Any) -> str | None:
        native = native_leaves(self.model, rows, adapter=self.adapter, **self.options)
        if native is None:
            raise _Skipped("the adapter has no native_leaves")
        return leaf_difference(self.forest.apply(rows), native)

    def rows_with(self, cells: list[tuple[int, int, float]]) -> Any:
        """For each (row, feature, value), a copy of that row with the value in it."""
        if self.forest.transform is not None or is_sparse(self.rows) or not cells:
            raise _Skipped("it needs dense numeric columns that reach the trees as they are")
        frame = pd.DataFrame(self.rows).iloc[[row for row, _, _ in cells]].reset_index(drop=True)
        for feature in {feature for _, feature, _ in cells}:
            old = zip(frame.iloc[:, feature], cells, strict=True)
            frame.isetitem(feature, np.array([value if at == feature else own for own, (_, at, value) in old], float))
        return frame if isinstance(self.rows, pd.DataFrame) else frame.to_numpy()


def _accepts_its_model(case: _Case) -> str | None:
    if not isinstance(case.adapter, Adapter) or not isinstance(case.adapter.name, str) or not case.adapter.name:
        return "an adapter needs a name, accepts and load"
    return None if case.adapter.accepts(case.model) else "accepts(model) is false"


def _declines_others(case: _Case) -> str | None:
    files = {"other.json": b'{"other": 1}', "other.txt": b"other\n", "other.bin": bytes(range(255, 0, -1))}
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        others = [None, object(), {}, np.zeros((2, 2)), *(Path(folder, name) for name in files)]
        return next((f"it accepts {other!r}" for other in others if case.adapter.accepts(other)), None)


def _leaves_data_untouched(case: _Case) -> str | None:
    training = deepcopy(case.given)
    case.load(training)
    for name, before, after in zip(Training._fields, case.given, training, strict=True):
        if before is not None and not _frame(before).equals(_frame(after)):
            return f"load changed {name}"
    return None


def _loads_the_same_twice(case: _Case) -> str | None:
    return _forest_difference(case, case.load(deepcopy(case.given)))


def _loads_without_data(case: _Case) -> str | None:
    try:
        alone = case.load(None)
    except InBagError as error:
        raise _Skipped("the adapter asks for the training data") from error
    same = np.array_equal(alone.apply(case.rows), case.forest.apply(case.rows))
    return None if same else "rows reach other leaves than they do with the training data"


def _leaves_match(case: _Case) -> str | None:
    return case.compare_leaves(case.rows)


def _leaves_match_on_thresholds(case: _Case) -> str | None:
    cells, leaves = [], case.forest.apply(case.rows)
    for index, tree in enumerate(case.forest.trees):
        ids = np.arange(len(tree.left)) if tree.node_ids is None else tree.node_ids
        for node in np.flatnonzero(~tree.is_leaf & (np.abs(tree.threshold) < 1e30))[:20]:
            below = node
            while not tree.is_leaf[below]:
                below = tree.left[below]
            passing = np.flatnonzero(leaves[:, index] == ids[below])
            if len(passing) and not case.forest.features[tree.feature[node]].is_categorical:
                edge = tree.threshold[node]
                cells += [(passing[0], tree.feature[node], value) for value in (edge, np.nextafter(edge, np.inf))]
    return case.compare_leaves(case.rows_with(cells[: 2 * SPLITS_PROBED]))


def _leaves_match_on_missing_values(case: _Case) -> str | None:
    if all(feature.refuses_missing for feature in case.forest.features):
        raise _Skipped("the library refuses missing values")
    numeric = [index for index, feature in enumerate(case.forest.features) if feature.categories is None]
    rows = case.rows_with(
        [(row, index, np.nan) for index in numeric[:50] for row in range(min(20, case.rows.shape[0]))]
    )
    try:
        native_leaves(case.model, rows, adapter=case.adapter, **case.options)
    except ValueError as error:
        raise _Skipped("the library refuses missing values") from error
    return case.compare_leaves(rows)


def _predicts_as_the_library(case: _Case) -> str | None:
    ours = case.forest.predict(case.rows)
    if case.prediction is not None:
        return prediction_difference(case.forest, ours, np.reshape(np.asarray(case.prediction), ours.shape))
    if case.forest.prediction_note:
        raise _Skipped(case.forest.prediction_note)
    native = native_predict(case.model, case.rows, adapter=case.adapter, **case.options)
    if native is None:
        raise _Skipped("no prediction was given, and the adapter has no native_predict")
    return prediction_difference(case.forest, ours, native)


def _holds_class_shares(case: _Case) -> str | None:
    if case.forest.classes is None:
        raise _Skipped("the model is for regression")
    if case.forest.is_boosted:
        raise _Skipped("boosted trees hold raw scores")
    for tree in case.forest.trees:
        shares = tree.value[tree.is_leaf]
        if shares.min() < -1e-9 or shares.max() > 1 + 1e-9:
            return "a leaf holds a value outside 0 to 1"
        if tree.outputs is None and not np.allclose(shares.sum(axis=1), len(case.forest.targets)):
            return "a leaf's shares do not add up to 1"
    return None


def _bags_fit_the_record(case: _Case) -> str | None:
    if case.forest.in_bag is None:
        raise _Skipped("the bags are unknown")
    load_forest(case.forest, case.given.X, case.given.y)
    return None


def _refuses_shuffled_y(case: _Case) -> str | None:
    if case.forest.in_bag is None:
        raise _Skipped("the bags are unknown")
    try:
        load_forest(case.forest, case.given.X, np.random.default_rng(0).permutation(np.asarray(case.given.y)))
    except DataMismatchError:
        return None
    return "a shuffled y passes as training data: give the forest a Record"


def _survives_a_forest_file(case: _Case) -> str | None:
    if case.forest.transform is not None:
        raise _Skipped("a pipeline cannot be saved")
    with tempfile.TemporaryDirectory() as folder:
        case.forest.save(Path(folder, "forest.cpi"))
        return _forest_difference(case, load_forest(Path(folder, "forest.cpi")))


def _forest_difference(case: _Case, other: Forest) -> str | None:
    if not np.array_equal(other.predict_trees(case.rows), case.forest.predict_trees(case.rows), equal_nan=True):
        return "the trees' predictions differ"
    if not np.array_equal(other.predict(case.rows), case.forest.predict(case.rows), equal_nan=True):
        return "the forests' predictions differ"
    return None if np.array_equal(np.asarray(other.in_bag), np.asarray(case.forest.in_bag)) else "the bags differ"


def _frame(data: Any) -> pd.DataFrame:
    return pd.DataFrame(data.tocsr().data if is_sparse(data) else as_table(data))


CHECKS: dict[str, Callable[[_Case], str | None]] = {
    check.__name__.removeprefix("_"): check
    for check in (
        _accepts_its_model,
        _declines_others,
        _leaves_data_untouched,
        _loads_the_same_twice,
        _loads_without_data,
        _leaves_match,
        _leaves_match_on_thresholds,
        _leaves_match_on_missing_values,
        _predicts_as_the_library,
        _holds_class_shares,
        _bags_fit_the_record,
        _refuses_shuffled_y,
        _survives_a_forest_file,
    )
}
