"""Which rows resemble each other, and folds that keep such rows apart."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data.alignment import as_table
from cpi_engine.data.dates import as_dates
from cpi_engine.data.feature import as_numbers
from cpi_engine.data.labels import UNKNOWN, name_finder
from cpi_engine.data.ranks import mid_ranks
from cpi_engine.data.sample import Sample, require_same_order
from cpi_engine.errors import DataMismatchError

MAX_HASHED = 1000


class Split(NamedTuple):
    train: Ints
    test: Ints


class RowLabels(NamedTuple):
    """Holds what the user gave for each row, and the names of the `columns` of X that it came from, by keyword."""

    clusters: Any = None
    order: Any = None
    exposure: Any = None
    offset: Any = None
    by: Any = None
    columns: Mapping[str, Any] = {}

    @property
    def by_keyword(self) -> dict[str, Any]:
        return {keyword: values for keyword, values in self._asdict().items() if keyword != "columns"}


@dataclass(frozen=True)
class RowStructure:
    """`shuffled` lists the rows in a random order that follows from their content, and not from their position.

    By row, where the user gave them: `clusters` numbered from 0, and `times` as ranks between 0 and 1.
    """

    shuffled: Ints
    clusters: Ints | None = None
    times: Floats | None = None

    @cached_property
    def groupings(self) -> list[Ints]:
        """Each numbers sets of rows that may depend on one another: the clusters, and blocks of time."""
        found = [] if self.clusters is None else [self.clusters]
        if self.times is not None:
            found.append(np.unique((self.times * tuning.TIME_BLOCKS).astype(int), return_inverse=True)[1])
        return found

    def parts(self, n_parts: int) -> Ints:
        """By row: a part to hold back from a fit, of whole clusters or else of one run of time."""
        if self.clusters is None and self.times is not None:
            return (self.times * n_parts).astype(int)
        return self.dealt(n_parts)

    def splits(self, n_folds: int, strata: Ints | None = None) -> list[Split]:
        """Each row is tested once. With both clusters and times, training rows differ from it in both."""
        rows = self.shuffled
        pairs = [(np.ones(len(rows), bool), np.ones(len(rows), bool))]
        if self.clusters is not None or self.times is None:
            fold = self.dealt(n_folds, strata)[rows]
            pairs = [(fold != each, fold == each) for each in range(n_folds)]
        if self.times is not None:
            at = self.times[rows] * n_folds
            far = [np.abs(at - run - 0.5) > 0.5 + tuning.TIME_GAP * n_folds for run in range(n_folds)]
            pairs = [
                (train & far[run], test & (at.astype(int) == run)) for train, test in pairs for run in range(n_folds)
            ]
        return [Split(rows[train], rows[test]) for train, test in pairs if test.any()]

    def dealt(self, n_folds: int, strata: Ints | None = None) -> Ints:
        """Each row's fold. Clusters, or else rows, are dealt out in turn, those of one stratum and size together."""
        cluster = np.argsort(self.shuffled) if self.clusters is None else self.clusters
        sizes = np.bincount(cluster)
        stratum = np.zeros(len(sizes)) if strata is None else np.bincount(cluster, strata) / sizes
        return (np.argsort(np.lexsort((sizes, stratum))) % n_folds)[cluster]


def design_effect(values: Floats, groupings: Sequence[Ints]) -> float:
    """How many rows say as much about the mean of these values as one independent row would (Kish 1965)."""
    if not groupings:
        return 1.0
    centred = values - values.mean()
    between = max((np.bincount(sets, centred) ** 2).sum() for sets in groupings)
    return max(float(between / (centred @ centred or 1)), 1.0)


def row_structure(sample: Sample, seed: int = 0, clusters: Any = None, order: Any = None) -> RowStructure:
    """`clusters` and `order` are by row."""
    labels = None if clusters is None else _by_row(clusters, sample.n_rows, "clusters")
    times = None if order is None else mid_ranks(_as_times(_by_row(order, sample.n_rows, "order")))
    codes = None if labels is None else pd.factorize(labels.astype(str), sort=True)[0]
    shuffled = _shuffled(sample, seed, [each for each in (codes, times) if each is not None])
    if codes is not None:
        codes[shuffled] = pd.factorize(codes[shuffled])[0]
    return RowStructure(shuffled, codes, times)


def row_labels(X: Any, y: Any = None, **given: Any) -> RowLabels:
    """Look up the fields of `RowLabels`, each of which is `given` as a value for each row or the name of a column."""
    values = {keyword: values_by_row(labels, X, y, keyword) for keyword, labels in given.items()}
    columns = {keyword: values[keyword].name for keyword, labels in given.items() if isinstance(labels, str)}
    return RowLabels(**values, columns=columns)


def values_by_row(given: Any, X: Any, y: Any, keyword: str) -> Any:
    """Return the column of X that a keyword names, or else the values as they are given."""
    if not isinstance(given, str):
        require_same_order(X, given, keyword, y)
        return given
    table = as_table(X)
    columns = list(getattr(table, "columns", []))
    if (position := name_finder(columns)(given)) == UNKNOWN:
        raise DataMismatchError(f"{keyword} names the column {given!r}, which X lacks. Pass its value for each row.")
    return table.iloc[:, position]


def _by_row(given: Any, n_rows: int, name: str) -> pd.Series:
    if np.shape(given) != (n_rows,):
        raise DataMismatchError(
            f"{name} needs a column's name, or one value for each of {n_rows} rows, not shape {np.shape(given)}."
        )
    values = (
        given
        if isinstance(given, pd.Series)
        else pd.Series(given if isinstance(given, pd.Index) else np.asarray(given))
    )
    if values.isna().any():
        raise DataMismatchError(
            f"{name} is missing in row {values.isna().argmax() + 1}. Fill it in, or leave out such rows."
        )
    if values.nunique() < 2:
        raise DataMismatchError(
            f"{name} is the same in every row, so no row is independent of another. Check the column."
        )
    return values


def _as_times(values: pd.Series) -> Floats:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return values.cat.codes.to_numpy(np.float64)
    if values.dtype.kind in "mM" or isinstance(values.dtype, pd.PeriodDtype):
        return values.rank().to_numpy(np.float64)
    with suppress(DataMismatchError):
        if not np.isnan(numbers := as_numbers(values, "order")).any():
            return numbers
    return as_dates(values, "order").rank().to_numpy(np.float64)


def _shuffled(sample: Sample, seed: int, labels: Sequence[Any]) -> Ints:
    """By a hash of each row's ranks. Rows that are equal in X are told apart by all else that is known of them."""

    def mixed(keys: Ints, values: Any) -> Ints:
        return pd.util.hash_array(keys + np.asarray(values).astype(np.uint64))

    ranks: Ints = np.full(sample.n_rows, seed, np.uint64)
    codes = ranks
    for index, feature in enumerate(sample.features[:MAX_HASHED]):
        kind, counts = sample.columns.distinct(index)
        # Libraries number a category's labels differently, but agree on how frequent each is.
        ranks = mixed(ranks, counts[kind] if feature.is_categorical else kind)
        codes = mixed(codes, kind) if feature.is_categorical else codes
    in_order = np.argsort(ranks)
    if (np.diff(ranks[in_order]) == 0).any():
        in_order = np.lexsort((sample.weight, *sample.y, *labels, codes, ranks))
        ranks = mixed(ranks[in_order], np.arange(sample.n_rows) - np.searchsorted(ranks[in_order], ranks[in_order]))
        return in_order[np.argsort(ranks)]
    return in_order
