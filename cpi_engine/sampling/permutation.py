"""The leaves that rows reach when a unit's values are permuted within cells."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.cells import Cells, shared_bins, variance_left
from cpi_engine.kernels.transitions.drawn import drawn_transitions, shuffle_cells
from cpi_engine.kernels.transitions.large_cells import large_transitions
from cpi_engine.kernels.transitions.small_cells import MAX_PATHS, MAX_SMALL_CELL, small_transitions
from cpi_engine.sampling.method import Permutations, Perturbation, ScoredTree, Transitions

MIN_BUFFER = 1 << 15  # transitions per batch, so that small trees need few calls
# A kernel of `kernels.transitions`, with all but its last three arguments given.
Fill = Callable[[int, Ints, Floats], tuple[int, int]]


def permute_within(
    tree: ScoredTree, cells: Cells, *, own_donor: bool = True, given: Bools | None = None, left: Floats | None = None
) -> Perturbation:
    """Permute each unit's values within its cells.

    With `own_donor` a row can draw its own value, as in a plain permutation. Pass `left` if the result of
    `variance_left` is already known.
    """
    ends = cells.starts[cells.first]
    n_cells = cells.first[1:] - cells.first[:-1]
    movable = (ends[1:] - ends[:-1] - (n_cells if own_donor else 0)) / len(tree.rows)
    if left is None:
        left = variance_left(tree.routing.bins, tree.binned.first, tree.routing.owner, cells)
    if tree.draws is None:
        return Perturbation(exact_transitions(tree, cells, own_donor), movable, left, given)
    return Perturbation(sampled_transitions(tree, cells, own_donor, tree.draws), movable, left, given)


def exact_transitions(tree: ScoredTree, cells: Cells, own_donor: bool) -> Iterator[Transitions]:
    """Yield the transitions with their probabilities over all permutations."""
    n_large = np.count_nonzero(cells.starts[1:] - cells.starts[:-1] > MAX_SMALL_CELL)
    if n_large < len(cells.starts) - 1:
        # A cell's rows lie far apart, so each one's bins had better lie together.
        routing = tree.routing._replace(bins=np.asfortranarray(tree.routing.bins))
        small = partial(small_transitions, routing, cells, MAX_SMALL_CELL, own_donor)
        yield from in_batches(small, len(cells.starts) - 1, tree)
    if n_large:
        large = partial(large_transitions, tree.routing, *_bin_patterns(tree), cells, MAX_SMALL_CELL, own_donor)
        yield from in_batches(large, len(cells.rows), tree)


def sampled_transitions(tree: ScoredTree, cells: Cells, own_donor: bool, draws: Permutations) -> Iterator[Transitions]:
    """Yield one batch of transitions for each drawn permutation."""
    moves = np.empty((3, len(cells.rows)), np.uint32)
    permuted = tree.routing.bins.copy()
    for repeat in range(draws.n_repeats):
        donors = shuffle_cells(cells, own_donor, (*draws.seed, repeat), draws.salts)
        n = drawn_transitions(tree.routing, cells, donors, permuted, moves)
        yield Transitions(*moves[:, :n], np.full(n, 1 / draws.n_repeats))  # type: ignore[call-arg]


def in_batches(fill: Fill, end: int, tree: ScoredTree) -> Iterator[Transitions]:
    """Call a kernel until it reaches `end`, and yield its buffers after each call."""
    capacity = max(MIN_BUFFER, MAX_PATHS, 4 * len(tree.rows), len(tree.binned.nodes))
    moves = np.empty((3, capacity), np.uint32)
    probabilities = np.empty(capacity)
    resume = 0
    while resume < end:
        n, resume = fill(resume, moves, probabilities)
        yield Transitions(*moves[:, :n], probabilities[:n])  # type: ignore[call-arg]


def _bin_patterns(tree: ScoredTree) -> tuple[Ints, int]:
    """Number the rows, for each unit, so that they share a number if they share the unit's bins.

    Return these numbers, with shape (n_units, n_rows), and a bound on them.
    """
    members, bins = tree.members, tree.routing.bins
    if not np.count_nonzero(tree.routing.owner != np.arange(len(bins))):
        return bins, tree.binned.n_bins
    patterns = bins[members.argmax(axis=1)]
    for unit in np.flatnonzero(members.sum(axis=1) > 1):
        rows, starts, _ = shared_bins(bins, members[[unit]])
        patterns[unit] = np.arange(len(tree.rows))
        patterns[unit, rows] = np.repeat(rows[starts[:-1]], np.diff(starts))
    return patterns, max(tree.binned.n_bins, len(tree.rows))
