"""Leaving out the rows of weight 0, so that nothing that they hold can change a result."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.data import RowLabels, Split, own_table, require_same_order, row_weights, rows_of
from cpi_engine.errors import DataMismatchError
from cpi_engine.keywords import Options
from cpi_engine.measures.cross_validation import fit_parameters_of, splits_of_splitter
from cpi_engine.models import Model


def counted_rows(model: Model, y: Any, options: Options) -> Ints | None:
    """List the rows whose weight is above 0, or return None if that is all of them."""
    require_same_order(model.X, y, "y")
    require_same_order(model.X, options.sample_weight, "sample_weight", y)
    weight = row_weights(options.sample_weight, model.table.shape[0], "sample_weight")
    return None if weight.all() else np.flatnonzero(weight)


def splits_within(rows: Ints, splits: Sequence[Split]) -> list[Split]:
    """Restrict the splits to these rising rows, numbered anew. Those that lose a whole side go."""
    within = (Split(*(np.searchsorted(rows, part[np.isin(part, rows)]) for part in split)) for split in splits)
    return [split for split in within if len(split.train) and len(split.test)]


def on_rows(
    rows: Ints, model: Model, y: Any, labels: RowLabels, options: Options
) -> tuple[Model, Any, RowLabels, Options]:
    """Return all that the call was given, as if there were only these rows."""
    n_rows = model.table.shape[0]

    def taken(values: Any, name: str) -> Any:
        if values is None:
            return None
        if (table := own_table(values)).shape[:1] != (n_rows,):
            raise DataMismatchError(f"X has {n_rows} rows, but {name} has shape {table.shape}. Pass a value for each.")
        return rows_of(table, rows)

    cv = options.cv
    if cv is not None and not isinstance(cv, Integral):
        splits = splits_of_splitter(cv, own_table(model.X), y, labels.clusters)
        cv = splits_within(rows, splits)
    forest = model.forest
    if forest is not None and forest.in_bag is not None and options.scored_rows == "oob":
        trees = [tree.replace(in_bag=np.asarray(tree.in_bag)[rows]) for tree in forest.trees]
        forest = forest.replace(trees=trees, record=None)
    X = taken(model.X, "X")
    X = dict(X.items()) if isinstance(model.X, dict) else X
    return (
        replace(model, X=X, table=rows_of(own_table(model.table), rows), forest=forest),
        taken(y, "y"),
        labels._replace(**{keyword: taken(values, keyword) for keyword, values in labels.by_keyword.items()}),
        replace(
            options,
            cv=cv,
            sample_weight=taken(options.sample_weight, "sample_weight"),
            random_state=options.seed,
            fit_parameters=fit_parameters_of(rows, options.fit_parameters, n_rows),
        ),
    )
