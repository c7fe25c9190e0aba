"""The conditional permutation importance of Debeer & Strobl (2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Literal

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Sample, Unit
from cpi_engine.errors import CPIError
from cpi_engine.kernels.cells import shared_bins
from cpi_engine.kernels.chi_square import chi_square
from cpi_engine.notes import Note, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.pickles import public
from cpi_engine.sampling.method import Method, Perturbation, Sampler, ScoredTree
from cpi_engine.sampling.permutation import permute_within
from cpi_engine.schema import BinnedTree, Forest
from cpi_engine.text import listing, unknown_choice

COLLAPSE_ADVICE = (
    'Use method="matched" (--method matched), which does not collapse, or a coarser grid with Grid(max_depth=4) '
    "(--max-depth 4)."
)


@dataclass(frozen=True)
class GridMethod(Method):
    """Cells come from the trees' splits on the features that a test selects."""

    threshold: float

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, Real) and 0 <= float(self.threshold) <= 1):
            raise CPIError(f"threshold must be a number from 0 to 1, not {self.threshold!r}.")

    @property
    def _is_conditional(self) -> bool:
        return self.threshold < 1

    def _statuses(self, share_unconditioned: pd.Series) -> dict[str, pd.Series]:
        return {"unconditioned": share_unconditioned > 0.5}

    def _collapse_warning(self, names: Sequence[str]) -> Note:
        return warning(
            "collapsed_grid",
            f"The grid collapsed for {listing(names)}: most rows are alone in their cell and cannot move, so "
            f"a value near 0 does not mean that the feature is unimportant. {COLLAPSE_ADVICE}",
        )


@public
@dataclass(frozen=True)
class Grid(GridMethod):
    """Rows trade values only where a tree's splits on the related features put them together.

    Parameters
    ----------
    threshold
        A feature is conditioned on if 1 − p exceeds this in a χ² test of the two features' bins.
        1 conditions on nothing, and 0 on nearly everything.
    select_on
        The rows of that test: ``"in_bag"`` as in the paper, or ``"oob"`` as in R's permimp.
        Held-out rows are always tested themselves.
    max_depth
        Only splits above this depth make bins; the root has depth 0. It keeps the grid of a deep tree coarse.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> as_in_permimp = cpi.Grid(select_on="oob")
    """

    threshold: float = 0.95
    select_on: Literal["in_bag", "oob"] = "in_bag"
    max_depth: int | None = None
    name = "grid"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.select_on not in ("in_bag", "oob"):
            raise unknown_choice("select_on", self.select_on, ("in_bag", "oob"))
        if self.max_depth is not None and not (isinstance(self.max_depth, Integral) and self.max_depth >= 1):
            raise CPIError(f"max_depth must be None or a whole number from 1, not {self.max_depth!r}.")

    def _prepare(self, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers) -> Sampler:
        return Sampler(partial(self._permute, self.select_on == "in_bag" and not sample.held_out))

    def _permute(self, test_in_bag: bool, tree: ScoredTree) -> Perturbation:
        tests = (Grid, test_in_bag, self.max_depth)
        if tests not in tree.memo:
            tree.memo[tests] = self._test(tree, test_in_bag)
        table, dependence = tree.memo[tests]
        given = (dependence > self.threshold) & ~tree.members
        return permute_within(tree, shared_bins(table, given), given=given)

    def _test(self, tree: ScoredTree, test_in_bag: bool) -> tuple[Ints, Floats]:
        """Return the scored rows' bins, and for each unit and column the largest 1 − p between it and a member."""
        binned, owner = tree.binned, tree.routing.owner
        counted, can_condition = _counted_splits(binned, self.max_depth)
        merge = binned.merger(counted)
        scored = tested = merge(tree.routing.bins)
        if test_in_bag:
            tested = merge(binned.bins_of(binned.in_bag_rows))
        columns = np.argsort(owner)[np.count_nonzero(owner < 0) :]
        starts = np.searchsorted(owner[columns], np.arange(len(tree.units)))
        return scored, np.maximum.reduceat(_dependence(tested, binned.first, owner)[columns], starts) * can_condition


def _counted_splits(binned: BinnedTree, max_depth: int | None) -> tuple[Bools | None, Bools]:
    """Mark the splits that make bins (None for all), and the columns that have one above `max_depth`.

    Any other column keeps its shallowest splits, so that it can still be tested against those.
    """
    if max_depth is None:
        return None, np.ones(len(binned.features), bool)
    depth = binned.depth[binned.splits]
    column = binned.split_columns
    shallowest = np.full(len(binned.features), len(binned.nodes))
    np.minimum.at(shallowest, column, depth)
    return (depth < max_depth) | (depth == shallowest[column]), shallowest < max_depth


def _dependence(table: Ints, first: Ints, owner: Ints) -> Floats:
    """Return 1 − p of Pearson's test for each pair of columns, or 0 where there is nothing to test."""
    from scipy.special import chdtr

    statistic, occupied = chi_square(table, first, owner)
    freedom = (occupied - 1)[:, None] * (occupied - 1)
    testable = (freedom > 0) & (statistic > 0)
    dependence = np.zeros_like(statistic)
    dependence[testable] = chdtr(freedom[testable], statistic[testable])
    return dependence + dependence.T
