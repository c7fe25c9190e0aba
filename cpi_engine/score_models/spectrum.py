"""The eigenvalues and eigenvectors of each fold's cross-products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats


class Spectrum(NamedTuple):
    """Holds `values` by fold, and `vectors` as folds by columns by values.

    With more columns than rows it `is_thin`: it leaves out the directions in which no row varies, whose value is 0.
    A regression then costs columns times rows, and not the square of the columns.
    """

    values: Floats
    vectors: Floats

    @property
    def is_thin(self) -> bool:
        return self.vectors.shape[2] < self.vectors.shape[1]


def spectrum_of(grams: Floats) -> Spectrum:
    values, vectors = np.linalg.eigh(grams)
    return Spectrum(values.clip(min=0), vectors)


def thin_spectrum_of(tables: Sequence[Floats]) -> Spectrum:
    """Decompose each fold's table of columns by rows. A fold with fewer rows is filled up with vectors of 0."""
    n_columns, most_rows = len(tables[0]), max(table.shape[1] for table in tables)
    values, vectors = np.zeros((len(tables), most_rows)), np.zeros((len(tables), n_columns, most_rows))
    for fold, table in enumerate(tables):
        of_columns, lengths, _ = np.linalg.svd(table, full_matrices=False)
        values[fold, : len(lengths)] = lengths**2
        vectors[fold, :, : len(lengths)] = of_columns
    return Spectrum(values, vectors)
