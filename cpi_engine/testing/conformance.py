"""The checks of an adapter, on one model with its training data."""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import Feature, as_table, holds_dates, is_sparse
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

Cell = tuple[int, int, Any]
ROWS_UNCHANGED = 20
SPLITS_PROBED, FEATURES_PROBED, ROWS_PROBED = 200, 50, 100
# After a failure of one of these, all later checks would fail for the same cause.
PREREQUISITES = ("accepts_its_model", "loads")
NEEDS_THE_RIGHT_LEAVES = ("leaves_match_on", "predicts_as_the_library", "bags_fit_the_record")


class Skipped(Exception):
    pass


@dataclass
class Case:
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

    def ask(self, oracle: Any, rows: Any) -> Any:
        """On a copy, so that an adapter that writes to it spoils no other check."""
        return oracle(self.model, deepcopy(rows), adapter=self.adapter, **self.options)

    def compare_leaves(self, rows: Any) -> str | None:
        native = self.ask(native_leaves, rows)
        if native is None:
            raise Skipped("the adapter has no native_leaves")
        return leaf_difference(self.forest.apply(rows), native)

    def compare_routes(self, cells: list[Cell]) -> str | None:
        """On rows with these cells changed: by their leaves, or else by their predictions."""
        rows = self.rows_with(cells)
        if (leaves := self.ask(native_leaves, rows)) is not None:
            return leaf_difference(self.forest.apply(rows), leaves)
        if self.forest.prediction_note or (predicted := self.ask(native_predict, rows)) is None:
            raise Skipped("the adapter has no native_leaves")
        return prediction_difference(self.forest, self.forest.predict(rows), predicted)

    def rows_with(self, cells: list[Cell]) -> Any:
        """For each (row, feature, value), a copy of that row with the value in it. Some unchanged rows follow."""
        if self.forest.transform is not None or is_sparse(self.rows):
            raise Skipped("it needs dense columns that reach the trees as they are")
        frame = pd.DataFrame(self.rows)
        dated = {at for at in range(frame.shape[1]) if holds_dates(frame.iloc[:, at])}
        if not (cells := [cell for cell in cells if cell[1] not in dated]):
            raise Skipped("no split is of that kind")
        frame = frame.iloc[[row for row, _, _ in cells] + [*range(min(len(frame), ROWS_UNCHANGED))]].reset_index(
            drop=True
        )
        for feature in {feature for _, feature, _ in cells}:
            column = frame.iloc[:, feature]
            values = [value if at == feature else own for own, (_, at, value) in zip(column, cells, strict=False)]
            values += column.iloc[len(cells) :].tolist()
            if isinstance(column.dtype, pd.CategoricalDtype):
                new = pd.Index(values).dropna().unique().difference(column.cat.categories, sort=False)
                frame.isetitem(feature, pd.Categorical(values, column.cat.categories.append(new)))
            else:
                own = self.forest.features[feature]
                frame.isetitem(feature, np.array(values, object if own.is_categorical and not own.coded else float))
        return frame if isinstance(self.rows, pd.DataFrame) else frame.to_numpy()


def _accepts_its_model(case: Case) -> str | None:
    if not isinstance(case.adapter, Adapter) or not isinstance(case.adapter.name, str) or not case.adapter.name:
        return "an adapter needs a name, accepts and load"
    return None if case.adapter.accepts(case.model) else "accepts(model) is false"


def _declines_others(case: Case) -> str | None:
    files = {"other.json": b'{"other": 1}', "other.txt": b"other\n", "other.bin": bytes(range(255, 0, -1))}
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        others = [None, object(), {}, np.zeros((2, 2)), *(Path(folder, name) for name in files)]
        with suppress(OSError):  # the engine takes that for a no
            if case.adapter.accepts(Path(folder)):
                return "it accepts any directory"
        return next((f"it accepts {other!r}" for other in others if case.adapter.accepts(other)), None)


def _loads(case: Case) -> str | None:
    return None if len(case.forest.apply(case.rows)) == case.rows.shape[0] else "the forest does not take X"


def _leaves_data_untouched(case: Case) -> str | None:
    training = deepcopy(case.given)
    case.load(training)
    for name, before, after in zip(Training._fields, case.given, training, strict=True):
        if before is not None and not _frame(before).equals(_frame(after)):
            return f"load changed {name}"
    tables = [case.rows]
    with suppress(Skipped):  # filling the gaps in place would change nothing in complete rows
        tables.append(case.rows_with(_missing_cells(case)))
    for oracle in (native_leaves, native_predict):
        for before in tables:
            after = deepcopy(before)
            with suppress(Exception):  # the checks of leaves and predictions report it
                oracle(case.model, after, adapter=case.adapter, **case.options)
            if not _frame(before).equals(_frame(after)):
                return f"{oracle.__name__} changed X"
    return None


def _loads_the_same_twice(case: Case) -> str | None:
    return _forest_difference(case, case.load(deepcopy(case.given)))


def _loads_without_data(case: Case) -> str | None:
    try:
        alone = case.load(None)
    except InBagError as error:
        raise Skipped("the adapter asks for the training data") from error
    same = np.array_equal(alone.apply(case.rows), case.forest.apply(case.rows))
    return None if same else "rows reach other leaves than they do with the training data"


def _leaves_match(case: Case) -> str | None:
    return case.compare_leaves(case.rows)


def _leaves_match_on_thresholds(case: Case) -> str | None:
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
    return case.compare_routes(cells[: 2 * SPLITS_PROBED])


def _leaves_match_on_missing_values(case: Case) -> str | None:
    if not (cells := _missing_cells(case)):
        raise Skipped("the library refuses missing values")
    try:
        return case.compare_routes(cells)
    except ValueError as error:
        return f"{error!r}. If the library refuses missing values, give those features refuses_missing=True"


def _leaves_match_on_unknown_labels(case: Case) -> str | None:
    features = enumerate(case.forest.features)
    routed = {at: _new_label(each) for at, each in features if _takes_new_labels(each)}
    if not routed:
        raise Skipped("no feature takes a label that the model never saw")
    try:
        return case.compare_routes(_cells_in(case, routed))
    except ValueError as error:
        return f"{error!r}. If the library refuses new labels, give those features unknown='error'"


def _missing_cells(case: Case) -> list[Cell]:
    return _cells_in(case, {at: np.nan for at, each in enumerate(case.forest.features) if not each.refuses_missing})


def _cells_in(case: Case, values: dict[int, Any]) -> list[Cell]:
    """Each value, by feature, in rows from all over X. Categories come first, since they have more rules."""
    features = sorted(values, key=lambda at: not case.forest.features[at].is_categorical)[:FEATURES_PROBED]
    rows = np.random.default_rng(0).permutation(case.rows.shape[0])[:ROWS_PROBED]
    return [(row, at, values[at]) for at in features for row in rows]


def _takes_new_labels(feature: Feature) -> bool:
    return feature.label_hashes is not None or (bool(feature.categories) and feature.unknown != "error")


def _new_label(feature: Feature) -> Any:
    labels: Any = feature.categories or [""]
    return "never seen" if any(isinstance(each, str) for each in labels) else max(labels) + 1


def _predicts_as_the_library(case: Case) -> str | None:
    ours = case.forest.predict(case.rows)
    if case.prediction is not None:
        return prediction_difference(case.forest, ours, np.reshape(np.asarray(case.prediction), ours.shape))
    if case.forest.prediction_note:
        raise Skipped(case.forest.prediction_note)
    native = case.ask(native_predict, case.rows)
    if native is None:
        raise Skipped("no prediction was given, and the adapter has no native_predict")
    return prediction_difference(case.forest, ours, native)


def _holds_class_shares(case: Case) -> str | None:
    if case.forest.classes is None:
        raise Skipped("the model is for regression")
    if case.forest.is_boosted:
        raise Skipped("boosted trees hold raw scores")
    for tree in case.forest.trees:
        shares = tree.value[tree.is_leaf]
        if shares.min() < -1e-9 or shares.max() > 1 + 1e-9:
            return "a leaf holds a value outside 0 to 1"
        if tree.outputs is None and not np.allclose(shares.sum(axis=1), len(case.forest.targets)):
            return "a leaf's shares do not add up to 1"
    return None


def _bags_fit_the_record(case: Case) -> str | None:
    if case.forest.in_bag is None:
        raise Skipped("the bags are unknown")
    load_forest(case.forest, case.given.X, case.given.y)
    return None


def _refuses_shuffled_y(case: Case) -> str | None:
    if case.forest.in_bag is None:
        raise Skipped("the bags are unknown")
    try:
        load_forest(case.forest, case.given.X, np.random.default_rng(0).permutation(np.asarray(case.given.y)))
    except DataMismatchError:
        return None
    return "a shuffled y passes as training data: give the forest a Record"


def _survives_a_forest_file(case: Case) -> str | None:
    if case.forest.transform is not None:
        raise Skipped("a pipeline cannot be saved")
    with tempfile.TemporaryDirectory() as folder:
        case.forest.save(Path(folder, "forest.cpi"))
        return _forest_difference(case, load_forest(Path(folder, "forest.cpi")))


def _forest_difference(case: Case, other: Forest) -> str | None:
    if not np.array_equal(other.predict_trees(case.rows), case.forest.predict_trees(case.rows), equal_nan=True):
        return "the trees' predictions differ"
    if not np.array_equal(other.predict(case.rows), case.forest.predict(case.rows), equal_nan=True):
        return "the forests' predictions differ"
    return None if np.array_equal(np.asarray(other.in_bag), np.asarray(case.forest.in_bag)) else "the bags differ"


def _frame(data: Any) -> pd.DataFrame:
    return pd.DataFrame(data.tocsr().data if is_sparse(data) else as_table(data))


CHECKS: dict[str, Callable[[Case], str | None]] = {
    check.__name__.removeprefix("_"): check
    for check in (
        _accepts_its_model,
        _declines_others,
        _loads,
        _leaves_data_untouched,
        _loads_the_same_twice,
        _loads_without_data,
        _leaves_match,
        _leaves_match_on_thresholds,
        _leaves_match_on_missing_values,
        _leaves_match_on_unknown_labels,
        _predicts_as_the_library,
        _holds_class_shares,
        _bags_fit_the_record,
        _refuses_shuffled_y,
        _survives_a_forest_file,
    )
}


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
        Naming each cause once, with the first check that it failed.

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
    case = Case(chosen, open_model(model).model, Training(X, y, fit_weight), prediction, options)
    outcomes: dict[str, str] = {}
    failures: dict[str, str] = {}
    for name, check in CHECKS.items():
        if failures.keys() & PREREQUISITES or ("leaves_match" in failures and name.startswith(NEEDS_THE_RIGHT_LEAVES)):
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                problem = check(case)
        except Skipped as reason:
            outcomes[name] = f"skipped: {reason}"
            continue
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if not problem:
            outcomes[name] = "passed"
        elif problem not in failures.values():
            failures[name] = problem
    if failures:
        n_waiting = len(CHECKS) - len(outcomes) - len(failures)
        waiting = f" {n_waiting} more can be judged once that is mended." if n_waiting else ""
        lines = [f"{name}: {problem}" for name, problem in failures.items()]
        raise AssertionError(
            "\n".join([f"The adapter failed {len(failures)} of {len(CHECKS)} checks.{waiting}", *lines])
        )
    return outcomes
