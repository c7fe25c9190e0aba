"""X coded and sorted once, so that every tree can bin it in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data.alignment import is_sparse
from cpi_engine.data.feature import Feature
from cpi_engine.data.ranks import ranks_from_counts
from cpi_engine.errors import CPIError
from cpi_engine.kernels.jit import is_disabled


@dataclass(frozen=True)
class Columns:
    """Feature f has the entries `starts[f]` to `starts[f + 1] - 1`. Its `values` rise, with NaN last, and `ranks` says
    which of them each row holds. Sparse input lists those `rows`, rising, and its others hold `absent[f]`."""

    n_rows: int
    starts: Ints
    rows: Ints
    ranks: Ints
    values: Floats
    absent: Floats
    has_categories: bool

    @cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.values).any() or np.isnan(self.absent[np.diff(self.starts) < self.n_rows]).any())

    @cached_property
    def is_untied(self) -> Bools:
        """Mark the features in which every row has a value of its own. Their `ranks` need no further work."""
        stored = (self.values[start:end] for start, end in pairwise(self.starts))
        return np.array([len(values) == self.n_rows > 1 and (values[1:] > values[:-1]).all() for values in stored])

    def dense(self, feature: int) -> Floats:
        """One feature's values in row order."""
        stored = slice(self.starts[feature], self.starts[feature + 1])
        values = self.values[stored].take(self.ranks[stored])
        if len(values) == self.n_rows:
            return values
        column = np.full(self.n_rows, self.absent[feature])
        column[self.rows[stored]] = values
        return column

    def distinct(self, feature: int) -> tuple[Ints, Ints]:
        """Each row's position among the feature's rising distinct values, with NaN last, and how often each occurs."""
        if self.starts[feature + 1] - self.starts[feature] < self.n_rows:
            return np.unique(self.dense(feature), return_inverse=True, return_counts=True)[1:]
        if self.is_untied[feature]:
            return self.stored_ranks(feature).astype(np.int64), np.ones(self.n_rows, np.int64)
        kind = self.stored_kinds(feature)
        return kind, np.bincount(kind)

    def stored_ranks(self, feature: int) -> Ints:
        return self.ranks[self.starts[feature] : self.starts[feature + 1]]

    def stored_kinds(self, feature: int) -> Ints:
        """The same positions, among the stored entries alone."""
        stored = slice(self.starts[feature], self.starts[feature + 1])
        values = self.values[stored]
        is_new = (values[1:] != values[:-1]) & ~np.isnan(values[:-1])
        return (
            self.ranks[stored].astype(np.int64)
            if is_new.all()
            else np.append(0, is_new.cumsum()).take(self.ranks[stored])
        )

    def mid_ranks(self, feature: int) -> Floats:
        """As the function `mid_ranks`, without sorting again."""
        if self.is_untied[feature]:
            return (self.stored_ranks(feature) + 0.5) / self.n_rows
        kind, counts = self.distinct(feature)
        stored = self.values[self.starts[feature] : self.starts[feature + 1]]
        has_missing = np.isnan(stored[-1:]).any() or (len(stored) < self.n_rows and np.isnan(self.absent[feature]))
        return ranks_from_counts(counts, bool(has_missing)).take(kind)

    def rising_rows(self, feature: int, shuffled: Ints) -> Ints:
        """List the rows by the feature's rising value, with NaN last. Equal ones stay in the order of `shuffled`."""
        if self.is_untied[feature]:
            rising = np.empty(self.n_rows, np.uint32)
            rising[self.stored_ranks(feature)] = np.arange(self.n_rows, dtype=np.uint32)
            return rising
        kind, counts = self.distinct(feature)
        narrow = kind.astype(np.min_scalar_type(len(counts)))  # which NumPy sorts fastest
        return shuffled[np.argsort(narrow[shuffled], kind="stable")].astype(np.uint32)

    def extreme_rows(self) -> Ints:
        """The rows that hold each feature's first and last value."""
        stored = [(start, end) for start, end in pairwise(self.starts) if start < end]
        entries = [start + find(self.ranks[start:end]) for start, end in stored for find in (np.argmin, np.argmax)]
        found = np.array(entries, np.int64)
        return self.rows[found] if len(self.rows) else found % self.n_rows


def sort_columns(table: Any, features: Sequence[Feature], names: Sequence[str]) -> Columns:
    """Code and sort an aligned table."""
    if is_disabled():
        raise CPIError(
            "NUMBA_DISABLE_JIT is set, and cpi-engine cannot run without compiling. Unset it for this program."
        )
    n_rows, sparse = table.shape[0], is_sparse(table)
    if sparse:
        table = table.tocsc(copy=True)
        table.sum_duplicates()  # which also sorts the rows
    starts = table.indptr.astype(np.int64) if sparse else np.arange(len(features) + 1, dtype=np.int64) * n_rows
    rows = np.array(table.indices if sparse else [], np.uint32)
    ranks, values, absent = np.empty(starts[-1], np.uint32), np.empty(starts[-1]), np.full(len(features), np.nan)
    for index, (feature, name) in enumerate(zip(features, names, strict=True)):
        stored = slice(starts[index], starts[index + 1])
        if sparse and stored.stop - stored.start == n_rows:
            coded = feature.encode(table.data[stored], name)
        elif sparse:
            # An absent 0 is coded along with the stored values.
            coded = feature.encode(np.append(table.data[stored], np.nan if feature.absent_is_missing else 0.0), name)
            coded, absent[index] = coded[:-1], coded[-1]
        else:
            coded = feature.encode(table.iloc[:, index] if isinstance(table, pd.DataFrame) else table[:, index], name)
        order = np.argsort(coded)
        values[stored] = coded[order]
        ranks[stored][order] = np.arange(len(order), dtype=np.uint32)
    return Columns(n_rows, starts, rows, ranks, values, absent, any(feature.is_categorical for feature in features))
