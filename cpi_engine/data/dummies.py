"""Dummies: columns of two values that together code one category, so that no row has more than one of them on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data.sample import Sample

# Columns without a common stem count as dummies if independent ones would be on together in at least so many rows.
MIN_EXPECTED_OVERLAP = 10
SEPARATOR = re.compile(r"\[T\.|[\W_]+")  # the first is how formulas write a level


class Dummies(NamedTuple):
    """`frequencies` are the shares of the rows in which the `features` are on. `stem` is empty if they have none."""

    features: list[int]
    frequencies: Floats
    stem: str


def dummy_sets(sample: Sample) -> list[Dummies]:
    """Find the dummies whose names start alike, and then those that stand side by side."""
    rows_on = {}
    for feature in np.flatnonzero(~sample.columns.is_untied).tolist():
        codes, counts = sample.columns.distinct(feature)
        if len(counts) == 2 or not sample.columns.dense(feature).any():  # a rare level may be missing from these rows
            rows_on[feature] = np.flatnonzero(codes)
    sets = list(_by_name(rows_on, sample.names, sample.n_rows))
    named = {feature for features in sets for feature in features}
    others = {feature: rows for feature, rows in rows_on.items() if feature not in named and len(rows)}
    sets += _side_by_side(others, sample.n_rows)
    return [
        Dummies(
            features,
            np.array([len(rows_on[feature]) for feature in features]) / sample.n_rows,
            _stem([sample.names[feature] for feature in features]),
        )
        for features in sets
    ]


def _by_name(rows_on: Mapping[int, Ints], names: Sequence[str], n_rows: int) -> Iterator[list[int]]:
    by_start = defaultdict(list)
    for feature in rows_on:
        for separator in SEPARATOR.finditer(names[feature]):
            by_start[names[feature][: separator.start()]].append(feature)
    left = set(rows_on)
    # Heating_gas and Heating_oil are found only in the second round, once Heating_quality_good is out of the way.
    for start in 2 * sorted(by_start, key=len):
        features = [feature for feature in by_start[start] if feature in left]
        if len(features) > 1:
            n_on = np.bincount(np.concatenate([rows_on[feature] for feature in features]), minlength=n_rows)
            if n_on.max() == 1:
                left -= set(features)
                yield features


def _side_by_side(rows_on: Mapping[int, Ints], n_rows: int) -> Iterator[list[int]]:
    runs: list[list[int]] = [[]]
    is_taken = np.zeros(n_rows, bool)
    for feature, rows in rows_on.items():
        if is_taken[rows].any():
            runs.append([])
            is_taken[:] = False
        runs[-1].append(feature)
        is_taken[rows] = True
    for run in runs:
        counts = np.array([len(rows_on[feature]) for feature in run])
        if (counts.sum() ** 2 - counts @ counts) / (2 * n_rows) >= MIN_EXPECTED_OVERLAP:
            yield run


def _stem(names: list[str]) -> str:
    """Return how all names start, up to a separator. Without one, as in R's colorE and colorF, a word's worth."""
    start = commonprefix(names)  # noqa: RUF071  these are no paths
    if separators := list(SEPARATOR.finditer(start)):
        return start[: separators[-1].start()]
    word = start.rstrip("0123456789")
    return word if len(word) > 2 else ""
