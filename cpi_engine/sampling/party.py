"""The conditional permutation importance of Strobl et al. (2008)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Feature, Sample, Unit
from cpi_engine.kernels.cells import shared_bins
from cpi_engine.parallel.workers import Workers
from cpi_engine.pickles import public
from cpi_engine.sampling.grid import GridMethod
from cpi_engine.sampling.method import Perturbation, Sampler, ScoredTree
from cpi_engine.sampling.permutation import permute_within
from cpi_engine.schema import Forest, split_counts

MIN_ROWS = 20  # below it, party tests nothing
MAX_REPORTED = 1000  # up to this many features, even those without splits are tested
# Features are coded a block at a time, to bound the memory.
BLOCK_CELLS, MIN_IN_BLOCK = 1 << 22, 128


@public
@dataclass(frozen=True)
class Party(GridMethod):
    """The grid, with the features to condition on chosen once for the forest, by linear tests on their raw values.

    Parameters
    ----------
    threshold
        A feature is conditioned on if 1 − p exceeds this. The default is that of party's ``varimp``.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> as_permimps_as_party = cpi.Party(threshold=0.95)
    """

    threshold: float = 0.2
    name = "party"

    def _prepare(self, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers) -> Sampler:
        # A feature without splits changes no cell, so on wide data it is not even tested.
        tested = np.flatnonzero((split_counts(forest) > 0) | (len(sample.features) <= MAX_REPORTED))
        related = (_dependence(sample, tested) > self.threshold) & (sample.n_rows >= MIN_ROWS)
        members = [np.isin(tested, unit.features) for unit in units]
        chosen = np.array([related[in_unit].any(axis=0) & ~in_unit for in_unit in members])
        return Sampler(partial(_permute, tested, chosen), given=[tested[row] for row in chosen])


def _permute(tested: Ints, chosen: Bools, tree: ScoredTree) -> Perturbation:
    if Party not in tree.memo:
        tree.memo[Party] = tree.binned.merger()(tree.routing.bins)
    given = chosen[np.ix_(tree.units, np.searchsorted(tested, tree.binned.features))]
    return permute_within(tree, shared_bins(tree.memo[Party], given))


def _dependence(sample: Sample, features: Ints) -> Floats:
    """Return 1 − p for each pair of features.

    The statistic is n − 1 times the sum of their codings' squared canonical correlations.
    """
    from scipy.special import chdtr

    squares = np.zeros((len(features), len(features)))
    rank = np.zeros(len(features))
    size = max(BLOCK_CELLS // sample.n_rows, MIN_IN_BLOCK)
    blocks = [slice(start, start + size) for start in range(0, len(features), size)]
    for index, rows in enumerate(blocks):
        codings = _codings(sample, features[rows])
        row_basis, row_owners, rank[rows], row_constant = codings
        for columns in blocks[: index + 1]:
            basis, owners, _, constant = codings if columns == rows else _codings(sample, features[columns])
            summed = (row_owners @ _products(row_basis, basis).power(2) @ owners.T).toarray()
            squares[rows, columns] = summed - np.outer(row_constant, constant)
            squares[columns, rows] = squares[rows, columns].T
    freedom = np.outer(rank, rank)
    testable = (freedom > 0) & (squares > 1e-13)
    return np.where(testable, chdtr(np.maximum(freedom, 1), (sample.n_rows - 1) * squares), 0)


def _products(one: Any, other: Any) -> Any:
    """Return `one.T @ other` for sparse columns. Those of numbers are full, and then a dense product is far faster."""
    from scipy import sparse

    if all(2 * matrix.nnz > matrix.shape[0] * matrix.shape[1] for matrix in (one, other)):
        return sparse.csr_matrix(one.T.toarray() @ other.toarray())
    return one.T @ other


def _codings(sample: Sample, features: Ints) -> tuple[Any, Any, Floats, Bools]:
    """Code each feature as orthonormal columns.

    Return the columns, a matrix of features by the columns that they own, each feature's rank after centring, and
    whether its columns span the constant.
    """
    from scipy import sparse

    parts, constant = zip(
        *(_coding(sample.columns.dense(feature), sample.features[feature]) for feature in features), strict=True
    )
    widths = np.array([part.shape[1] for part in parts])
    owners = sparse.identity(len(parts), format="csc")[:, np.repeat(np.arange(len(parts)), widths)]
    return sparse.hstack(parts, format="csc"), owners, widths - np.array(constant), np.array(constant)


def _coding(values: Floats, feature: Feature) -> tuple[Any, bool]:
    """Code a number as a centred column, and a category as indicators. Being missing is a level of either."""
    from scipy import sparse

    known = np.isfinite(values)
    columns = [sparse.csc_matrix((len(values), 0))]
    if feature.ordered or not feature.is_categorical:
        if known.any() and np.ptp(values[known]) > 0:
            centred = np.where(known, values - values[known].mean(), 0)
            columns.append(sparse.csc_matrix(centred[:, None] / np.linalg.norm(centred)))
        values = np.zeros(len(values))
    _, level, counts = np.unique(np.where(known, values, np.inf), return_inverse=True, return_counts=True)
    if len(counts) > 1:
        columns.append(sparse.csc_matrix((counts[level] ** -0.5, (np.arange(len(level)), level))))
    return sparse.hstack(columns, format="csc"), len(counts) > 1
