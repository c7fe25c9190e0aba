"""Rows that were copied, as by a bad join or by oversampling a class."""

import numpy as np
import pandas as pd

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample

MAX_HASHED, MAX_OMITTED_COLUMNS = 1000, 40


def duplicate_sets(sample: Sample) -> Ints | None:
    """Return a number by row that the copies of one row share, or None if chance explains the rows that repeat."""
    columns = [*range(min(len(sample.features), MAX_HASHED)), *range(-len(sample.y), 0)]
    keys = np.zeros(sample.n_rows, np.uint64)
    log_chance = np.zeros(sample.n_rows)
    entropies = []
    for column in columns:
        hashes, frequencies = _hashed(sample, column)
        keys += hashes
        log_chance += np.log(frequencies)
        entropies.append(-np.log(frequencies).mean())
    _, first, pattern, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    expected = sample.n_rows * np.exp(log_chance[first])
    is_rare = expected < tuning.MAX_EXPECTED_REPEATS
    is_copied = is_rare & (counts > 1)
    if (counts[is_copied] - 1).sum() < max(tuning.MIN_COPIED_SHARE * sample.n_rows, 2):
        return None

    # Columns depend on each other, so chance is also judged by the rows that differ in a single column.
    by_chance = [expected[is_rare].sum()]
    for position in {*np.argsort(entropies)[-MAX_OMITTED_COLUMNS:].tolist(), len(columns) - 1}:
        hashes, frequencies = _hashed(sample, columns[position])
        _, without = np.unique((keys - hashes)[first], return_inverse=True)
        n_near = np.bincount(without)[without] - 1
        odds = frequencies[first] / (1 - frequencies[first]).clip(min=1 / sample.n_rows)
        by_chance.append((n_near * odds)[is_rare].sum())
    if is_copied.sum() < tuning.MIN_COPIED_EXCESS * max(by_chance) / 2:  # both rows of a pair have counted it
        return None
    return np.unique(np.where(is_copied[pattern], first[pattern], np.arange(sample.n_rows)), return_inverse=True)[1]


def _hashed(sample: Sample, column: int) -> tuple[Ints, Floats]:
    """Return, by row, a hash of a column's value and the share of rows that have it. A negative column is y's."""
    codes = np.unique(sample.y[column], return_inverse=True)[1] if column < 0 else sample.columns.distinct(column)[0]
    return pd.util.hash_array(codes.astype(np.int64) + (column << 32)), np.bincount(codes)[codes] / sample.n_rows
