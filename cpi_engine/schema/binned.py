"""A tree together with rows binned at its splits: the form that all kernels work on."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.data import Columns
from cpi_engine.kernels.binning import bin_rows, lay_out, number_bins, take_rows
from cpi_engine.kernels.routing import BY_SET, Listed, add_up, route, sort_by_leaf
from cpi_engine.kernels.vectors import WORD_BITS
from cpi_engine.schema.tree import Tree


class BinnedTree:
    """Only the features that the tree splits on get a column; `features` lists them.

    `first` and `bins` are laid out as `kernels.binning` says, `nodes` and `listed` as `kernels.routing` does.
    Kernels number the nodes in their own way, and `origin` leads back to the tree's numbers. Those hold for all else
    here, but for `reached`.
    """

    def __init__(self, tree: Tree, columns: Columns) -> None:
        self.tree, self._has_missing = tree, columns.has_missing
        self.splits = np.flatnonzero(~tree.is_leaf)
        features, cuts = cuts_of(tree, self.splits)
        self.features, self.first, edges, column, bin_ = number_bins(features, cuts)
        self.nodes, self.origin, self.depth, listed = laid_out(tree, self.first, column, bin_)
        self.split_columns = column[: len(self.splits)]
        self.listed: Listed = listed if columns.has_categories else None
        self.bins = self._table(columns.n_rows)
        stored = columns.starts, columns.rows, columns.ranks, columns.values, columns.absent
        passed, by_rank = np.zeros(len(edges), np.uint64), np.empty(columns.n_rows, np.uint32)
        bin_rows(*stored, self.features, self.first, edges, passed, by_rank, self.bins)

    @property
    def n_bins(self) -> int:
        return int(self.first[-1])

    @cached_property
    def reached(self) -> Ints:
        """Every row's leaf among `nodes`."""
        return route(self.nodes, self.listed, self.bins)

    @cached_property
    def leaves(self) -> Ints:
        """Every row's leaf."""
        return self.origin.astype(np.intp).take(self.reached)

    @cached_property
    def in_bag_rows(self) -> Ints:
        return np.flatnonzero(np.asarray(self.tree.in_bag) != 0)

    def by_leaf(self, rows: Ints) -> Ints:
        """The rows, sorted so that every subtree's are adjacent."""
        return sort_by_leaf(self.nodes, self.reached, rows.astype(np.uint32))

    def add_up(self, values: Floats) -> Floats:
        """By node, the sum of the values at the leaves below it."""
        return add_up(self.nodes, self.origin, values.astype(np.float64))

    def bins_of(self, rows: Ints) -> Ints:
        return take_rows(self.bins, rows.astype(np.uint32, copy=False), self._table(len(rows)))

    def merger(self, counted: Bools | None = None) -> Callable[[Ints], Ints]:
        """A function that merges the bins which take the same side at all the `counted` splits, by default all."""
        if counted is None and not self._has_missing and not self.tree.left_categories:
            return lambda bins: bins
        return self._merged_bins(np.ones(len(self.splits), bool) if counted is None else counted).take

    def _table(self, n_rows: int) -> Ints:
        """Made here and not in a kernel, since NumPy asks for huge pages, in which scattered access is faster."""
        return np.empty((len(self.features), n_rows), np.uint32)

    def _merged_bins(self, counted: Bools) -> Ints:
        splits = self.nodes[np.argsort(self.origin)[self.splits[counted]]]
        is_set, low = np.divmod(splits["low"].astype(np.int64), BY_SET)
        high = low + splits["span"]
        # Every split and every column has a random key. A bin's signature sums those of its column and of
        # the splits that send it left. Two different sums are equal with chance 2⁻⁶⁴.
        keys = np.random.PCG64(0).random_raw(len(splits) + len(self.features))
        spans = np.concatenate([is_set == 0, np.ones(len(self.features), bool)])
        steps = np.zeros(self.n_bins + 1, np.uint64)
        np.add.at(steps, np.concatenate([low, self.first[:-1]])[spans], keys[spans])
        np.subtract.at(steps, np.concatenate([high + 1, self.first[1:]])[spans], keys[spans])
        signature = np.cumsum(steps[:-1])
        for split in np.flatnonzero(is_set):
            assert self.listed is not None
            signature[_bins_in_set(self.listed, low[split], int(splits["span"][split]))] += keys[split]
        _, from_end, kind = np.unique(signature[::-1], return_index=True, return_inverse=True)
        return (self.n_bins - 1 - from_end)[kind][::-1].astype(np.uint32)


def cuts_of(tree: Tree, splits: Ints) -> tuple[Ints, Floats]:
    """Return the bins' edges as features and values. Those of the splits come first, then those around categories."""
    features, cuts = tree.feature[splits], tree.threshold[splits]
    if not tree.left_categories:
        return features, cuts
    # A listed code gets a bin of its own, between cuts at the code and at the one before it.
    sets, sizes = _sets(tree)
    codes, owners = np.concatenate(list(tree.left_categories.values())), np.repeat(tree.feature[sets], sizes)
    cuts[np.searchsorted(splits, sets)] = np.inf
    return np.concatenate([features, owners, owners]), np.concatenate([cuts, codes, codes - 1])


def laid_out(tree: Tree, first: Ints, column: Ints, bin_: Ints) -> tuple[Records, Ints, Ints, Ints]:
    """The nodes, their origin and depth, and `listed`. The last two arguments follow `cuts_of`."""
    nodes, origin, depth = lay_out(tree.left, tree.right, tree.missing_left, first, column, bin_)
    if not tree.left_categories:
        return nodes, origin, depth, np.empty(0, np.uint32)
    sets, sizes = _sets(tree)
    with_missing, positions = tree.missing_left[sets], np.argsort(origin)[sets]
    code_bins, starts = bin_[len(nodes) // 2 :][: sizes.sum()], (np.cumsum(sizes) - sizes)[with_missing]
    rising = np.insert(code_bins, starts, first[nodes["column"][positions[with_missing]]])
    listed, places, spans = _as_bits(rising, sizes + with_missing)
    nodes["low"][positions], nodes["span"][positions] = BY_SET + places, spans
    return nodes, origin, depth, listed


def _as_bits(rising: Ints, sizes: Ints) -> tuple[Ints, Ints, Ints]:
    """Pack sets of bins, given one after the other. Return `listed`, and each set's place in it and its span."""
    set_of = np.repeat(np.arange(len(sizes)), sizes)
    first_bins = np.append(rising, 0)[np.cumsum(sizes) - sizes]
    bits = rising - first_bins[set_of]
    spans = np.zeros(len(sizes), np.int64)
    np.maximum.at(spans, set_of, bits + 1)
    n_words = spans // WORD_BITS + 2
    places = np.cumsum(n_words) - n_words
    listed = np.zeros(n_words.sum(), np.uint32)
    listed[places] = first_bins
    np.add.at(listed, places[set_of] + 1 + bits // WORD_BITS, (1 << bits % WORD_BITS).astype(np.uint32))
    return listed, places, spans


def _bins_in_set(listed: Ints, place: int, span: int) -> Ints:
    words, bits = np.divmod(np.arange(span), WORD_BITS)
    return listed[place] + np.flatnonzero(listed[place + 1 + words] >> bits & 1)


def _sets(tree: Tree) -> tuple[Ints, Ints]:
    """The nodes that split by a set, and the sizes of these."""
    return np.fromiter(tree.left_categories, np.intp), np.array([len(codes) for codes in tree.left_categories.values()])
