"""Columns that are one another's copy: the same order of the rows, perhaps reversed, or the same sets of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data.sample import Sample


def copies(sample: Sample) -> Ints:
    """By feature: a number that it shares with its copies."""
    columns, numbers = sample.columns, dict[Any, int]()
    found = np.empty(len(sample.features), np.intp)
    for index, feature in enumerate(sample.features):
        stored = slice(columns.starts[index], columns.starts[index + 1])
        kind = columns.stored_kinds(index)
        if feature.is_categorical:
            kind = pd.factorize(kind)[0]
        elif len(kind) == sample.n_rows and kind.any():
            kind = min(kind, kind.max() - kind, key=np.ndarray.tobytes)
        varies = 0 < len(kind) < sample.n_rows or kind.any()
        key = (feature.is_categorical, hash(kind.tobytes()), hash(columns.rows[stored].tobytes())) if varies else index
        found[index] = numbers.setdefault(key, len(numbers))
    return found


def has_outside_copies(numbers: Ints, members: Sequence[int]) -> bool:
    """Whether each member has a copy that is no member. `numbers` are those of `copies`."""
    own = Counter(numbers[list(members)].tolist())
    return bool(own) and all(np.count_nonzero(numbers == number) > count for number, count in own.items())
