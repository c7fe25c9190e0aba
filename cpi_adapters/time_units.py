"""The unit in which a model counted a column of dates, which no library records."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import cpi_engine as cpi

# Each unit is at least a thousand times the next, so the size of the thresholds tells them apart. These are the largest
# counts of each, about 500 years.
MAX_SIZE_BY_UNIT = {"D": 2e5, "s": 2e10, "ms": 2e13, "us": 2e16, "ns": np.inf}


def with_time_units(
    features: Sequence[cpi.Feature], trees: Sequence[cpi.Tree], units: Sequence[str]
) -> list[cpi.Feature]:
    """`units` are those that the library can have used."""
    sizes = np.zeros(len(features))
    for tree in trees:
        splits = ~tree.is_leaf & np.isfinite(tree.threshold)
        np.maximum.at(sizes, tree.feature[splits], np.abs(tree.threshold[splits]))
    # A few hundred days lie too near 1970 to be dates. A column that no tree reads may hold anything.
    fitting = [
        units[0]
        if not size
        else next(unit for unit, largest in MAX_SIZE_BY_UNIT.items() if size < largest)
        if size > 500
        else None
        for size in sizes
    ]
    return [
        replace(feature, time_unit=unit) if unit in units and not feature.is_categorical else feature
        for feature, unit in zip(features, fitting, strict=True)
    ]
