"""Each row's rise in loss when a unit's values are exchanged within cells: the one place that computes it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.conditioning.method import Fill, ScoredTree
from cpi_engine.kernels.cells import Cells, shared_bins
from cpi_engine.kernels.landings.drawn import drawn_landings, shuffle_cells
from cpi_engine.kernels.landings.large_cells import large_landings
from cpi_engine.kernels.landings.small_cells import LARGEST_SMALL_CELL, MOST_WALKERS, small_landings
from cpi_engine.kernels.losses import add_expected
from cpi_engine.measures.losses.scorers import Scorer

SMALLEST_BUFFER = 1 << 15


class Landings(NamedTuple):
    """The other leaves that rows land in. Each batch is valid until the next is asked for."""

    movers: Ints
    rows: Ints
    leaves: Ints
    chances: Floats


class Draws(NamedTuple):
    """How many permutations to draw, and the numbers that fix them: for the tree, and for each mover."""

    n_repeats: int
    seed: tuple[int, int]
    salts: Ints


def loss_changes(landings: Iterator[Landings], scorers: list[Scorer], before: Floats, tree: ScoredTree) -> Floats:
    """Targets by movers by rows. The losses `before` are targets by rows."""
    changes = np.zeros((len(before), len(tree.units), before.shape[1]))
    for movers, rows, leaves, chances in landings:
        for change, old, scorer in zip(changes, before, scorers, strict=True):
            if not scorer.joint:
                add_expected(change, old, movers, rows, scorer.losses(rows, leaves), chances)
            elif len(rows):  # a batch is one whole permutation
                after = np.tile(tree.routing.leaves, (len(change), 1))
                after[movers, rows] = leaves
                change += (scorer.losses(rows, after) - old) * chances[0]
    return changes


def exact_landings(tree: ScoredTree, cells: Cells, own_donor: bool) -> Iterator[Landings]:
    """Over all permutations."""
    n_large = np.count_nonzero(cells.starts[1:] - cells.starts[:-1] > LARGEST_SMALL_CELL)
    if n_large < len(cells.starts) - 1:
        # A cell's rows lie far apart, so each one's bins had better lie together.
        routing = tree.routing._replace(bins=np.asfortranarray(tree.routing.bins))
        small = partial(small_landings, routing, cells, LARGEST_SMALL_CELL, own_donor)
        yield from in_batches(small, len(cells.starts) - 1, tree)
    if n_large:
        large = partial(large_landings, tree.routing, *_kinds(tree), cells, LARGEST_SMALL_CELL, own_donor)
        yield from in_batches(large, len(cells.rows), tree)


def sampled_landings(tree: ScoredTree, cells: Cells, own_donor: bool, draws: Draws) -> Iterator[Landings]:
    """One batch for each drawn permutation."""
    landed, permuted = np.empty((3, len(cells.rows)), np.uint32), tree.routing.bins.copy()
    for repeat in range(draws.n_repeats):
        donors = shuffle_cells(cells, own_donor, (*draws.seed, repeat), draws.salts)
        n = drawn_landings(tree.routing, cells, donors, permuted, landed)
        yield Landings(*landed[:, :n], np.full(n, 1 / draws.n_repeats))  # type: ignore[call-arg]


def in_batches(fill: Fill, end: int, tree: ScoredTree) -> Iterator[Landings]:
    capacity = max(SMALLEST_BUFFER, MOST_WALKERS, 4 * len(tree.rows), len(tree.binned.nodes))
    landed, chances, resume = np.empty((3, capacity), np.uint32), np.empty(capacity), 0
    while resume < end:
        n, resume = fill(resume, landed, chances)
        yield Landings(*landed[:, :n], chances[:n])  # type: ignore[call-arg]


def _kinds(tree: ScoredTree) -> tuple[Ints, int]:
    """Movers by rows: a number that rows share if they share the mover's bins. And a bound on these numbers."""
    members, bins = tree.members, tree.routing.bins
    if not np.count_nonzero(tree.routing.owner != np.arange(len(bins))):
        return bins, tree.binned.n_bins
    kinds = bins[members.argmax(axis=1)]
    for mover in np.flatnonzero(members.sum(axis=1) > 1):
        rows, starts, _ = shared_bins(bins, members[[mover]])
        kinds[mover] = np.arange(len(tree.rows))
        kinds[mover, rows] = np.repeat(rows[starts[:-1]], np.diff(starts))
    return kinds, max(tree.binned.n_bins, len(tree.rows))
