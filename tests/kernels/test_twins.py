"""Each kernel against its slow twin."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from scipy.stats import chisquare, rankdata

import cpi_engine as cpi
from cpi_engine.data.sample import code_columns
from cpi_engine.engine.per_tree.scoring import scored_tree
from cpi_engine.kernels.cells import Cells, shared_bins, variance_left
from cpi_engine.kernels.chi_square import chi_square
from cpi_engine.kernels.losses import add_expected, add_weighted, distances, look_up
from cpi_engine.kernels.transitions.drawn import shuffle_cells
from cpi_engine.sampling import permutation
from cpi_engine.sampling.method import Permutations
from cpi_engine.schema.binned import BinnedTree
from tests import twins
from tests.support import random_forest, seeds


def binned_tree(seed):
    forest, X, _ = random_forest(seed, n_trees=1)
    if seed % 2:  # without categories, other compiled code runs
        forest = forest.replace(features=[cpi.Feature()] * 4, trees=[forest.trees[0].replace(left_categories=None)])
    return BinnedTree(forest.trees[0], code_columns(forest, X)[0]), X


def random_table(seed):
    rng = np.random.default_rng(seed)
    widths = rng.choice([1, 2, 3, 30], rng.integers(1, 5))
    first = np.append(0, np.cumsum(widths))
    return (first[:-1] + rng.integers(0, widths, (rng.integers(1, 90), len(widths)))).astype(np.uint32), first


def groups(labels):
    found = defaultdict(list)
    for row, label in enumerate(labels):
        found[label].append(row)
    return sorted(found.values())


@given(seeds)
def test_routing_follows_each_row_down_the_tree(seed):
    binned, X = binned_tree(seed)
    assert binned.leaves.tolist() == [twins.leaf(binned.tree, row) for row in X]


@given(seeds)
def test_sorting_by_leaf_keeps_each_subtrees_rows_together(seed):
    binned, X = binned_tree(seed)
    rows, leaves = binned.by_leaf(np.arange(len(X))), np.flatnonzero(binned.tree.is_leaf)
    assert sorted(rows) == list(range(len(X)))
    below = np.array([binned.add_up(np.eye(len(binned.nodes))[leaf]) for leaf in leaves])
    for holds in below[np.searchsorted(leaves, binned.leaves[rows])].T:
        assert (np.diff(np.flatnonzero(holds)) == 1).all()


@given(seeds)
def test_the_layout_goes_level_by_level(seed):
    binned, _ = binned_tree(seed)
    order, depth = binned.origin, binned.depth
    assert dict(enumerate(depth)) == twins.depths(binned.tree)
    assert sorted(order) == list(range(len(depth))) and (np.diff(depth[order].astype(int)) >= 0).all()


@given(seeds)
def test_rows_share_a_bin_if_they_take_the_same_sides(seed):
    binned, X = binned_tree(seed)
    counted = np.random.default_rng(seed).random(len(binned.splits)) < 0.7
    table = binned.merger(counted)(binned.bins).T
    for column, feature in enumerate(binned.features):
        splits = set(twins.splits_on(binned.tree, feature)) & set(binned.splits[counted])
        assert groups(table[:, column]) == groups(twins.sides(binned.tree, splits, X[:, feature]))


@pytest.mark.parametrize("steps_per_call", [0, 10**6])
@given(seed=seeds)
def test_chi_square_equals_scipys(seed, steps_per_call):
    table, first = random_table(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cpi_engine.kernels.chi_square.STEPS_PER_CALL", steps_per_call)
        statistic, occupied = chi_square(table.T.copy(), first)
    assert occupied.tolist() == [len(set(column)) for column in table.T]
    for a, b in combinations(range(table.shape[1]), 2):
        expected = twins.pearson(table[:, a], table[:, b]) or (0,)
        assert statistic[a, b] == pytest.approx(expected[0], rel=1e-10, abs=1e-10)


def test_exact_independence_gives_exactly_zero():
    table = np.array([(a, 3 + b) for a in range(3) for b in range(7)] * 11, np.uint32)
    assert not chi_square(table.T.copy(), np.array([0, 3, 10]))[0].any()


def cells_of(cells, unit):
    return [cells.rows[cells.starts[c] : cells.starts[c + 1]].tolist() for c in range(*cells.first[unit : unit + 2])]


@given(seeds)
def test_cells_are_the_rows_that_agree(seed):
    table, _ = random_table(seed)
    held = np.random.default_rng(seed).random((3, table.shape[1])) < 0.6
    cells = shared_bins(table.T.copy(), held)
    for unit, columns in enumerate(held):
        assert cells_of(cells, unit) == [cell for cell in groups(map(tuple, table[:, columns])) if len(cell) > 1]


@given(seeds)
def test_variance_left_is_the_pooled_variance_of_ranks(seed):
    table, first = random_table(seed)
    columns = np.arange(table.shape[1])
    cells = shared_bins(table.T.copy(), columns[None] == columns[-1])
    ranks, (share,) = rankdata(table[:, 0]), variance_left(table.T.copy(), first, -np.sign(columns, dtype="i4"), cells)
    if len(cells.rows) and ranks.var():
        within = sum(ranks[cell].var() * len(cell) for cell in cells_of(cells, 0))
        assert share == pytest.approx(within / (len(cells.rows) - cells.first[1]) / ranks.var(ddof=1), abs=1e-12)
    else:
        assert np.isnan(share)


def random_units(seed):
    """A scored tree, its rows, each unit's features, and a label for each row's cell."""
    binned, X = binned_tree(seed)
    rng = np.random.default_rng(seed)
    unit_of_feature = rng.integers(-1, 3, 4)
    tree = scored_tree(binned, np.arange(len(X)), unit_of_feature)
    labels = rng.integers(0, rng.choice([1, 5]), (len(tree.units), len(X))).astype(np.uint32)
    cells = shared_bins(labels, np.eye(len(labels), dtype=bool))
    return tree, X[tree.rows], unit_of_feature == tree.units[:, None], labels, cells


def chances_of(batches, tree):
    found = Counter()
    for batch in batches:
        for unit, row, leaf, chance in zip(*batch, strict=True):
            found[unit, row, tree.binned.origin[leaf]] += chance
    return found


@pytest.mark.parametrize("largest_small_cell", [0, 4, 32])
@pytest.mark.parametrize("own_donor", [True, False])
@given(seed=seeds)
def test_transitions_are_those_of_every_donor_in_turn(seed, own_donor, largest_small_cell):
    tree, X, members, labels, cells = random_units(seed)
    expected = Counter()
    for (unit, row), label in np.ndenumerate(labels):
        donors = [donor for donor in np.flatnonzero(labels[unit] == label) if own_donor or donor != row]
        for donor in donors:
            leaf = twins.leaf(tree.binned.tree, np.where(members[unit], X[donor], X[row]))
            if leaf != twins.leaf(tree.binned.tree, X[row]):
                expected[unit, row, leaf] += 1 / len(donors)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(permutation, "MAX_SMALL_CELL", largest_small_cell)
        assert chances_of(permutation.exact_transitions(tree, cells, own_donor), tree) == pytest.approx(expected)


@given(seeds)
def test_drawn_transitions_are_those_of_the_drawn_donors(seed):
    tree, X, members, _, cells = random_units(seed)
    donors = shuffle_cells(cells, True, (seed, 0, 0), tree.units)
    units = np.repeat(np.arange(len(members)), np.diff(cells.starts[cells.first]))
    expected = {
        (unit, row, leaf): 1
        for unit, row, donor in zip(units, cells.rows, donors, strict=True)
        if (leaf := twins.leaf(tree.binned.tree, np.where(members[unit], X[donor], X[row])))
        != twins.leaf(tree.binned.tree, X[row])
    }
    assert (
        chances_of(permutation.sampled_transitions(tree, cells, True, Permutations(1, (seed, 0), tree.units)), tree)
        == expected
    )


@pytest.mark.parametrize(("own_donor", "n_outcomes"), [(True, 24), (False, 6)])
def test_shuffles_are_uniform_and_stay_in_their_cell(own_donor, n_outcomes):
    rows = np.arange(6, dtype=np.uint32)
    cells = Cells(rows, np.array([0, 2, 6]), np.array([0, 2]))
    draws = np.array([shuffle_cells(cells, own_donor, (1, 2, repeat), np.array([3])) for repeat in range(3000)])
    counts = Counter(map(tuple, draws[:, 2:]))
    assert (np.sort(draws[:, 2:]) == rows[2:]).all() and (draws == rows).any() == own_donor
    assert len(counts) == n_outcomes and chisquare(list(counts.values())).pvalue > 0.001


@given(seeds)
def test_loss_kernels_equal_their_numpy_spelling(seed):
    rng = np.random.default_rng(seed)
    y, values, table, probabilities = rng.normal(size=5), rng.normal(size=7), rng.random((7, 3)), rng.random(20)
    rows, leaves, classes = (rng.integers(0, top, n).astype(np.uint32) for top, n in ((5, 20), (7, 20), (3, 5)))
    errors = y[rows] - values[leaves]
    assert distances(y, values, True, rows, leaves) == pytest.approx(errors**2)
    assert distances(y, values, False, rows, leaves) == pytest.approx(abs(errors))
    assert look_up(classes, table, rows, leaves).tolist() == table[leaves, classes[rows]].tolist()
    changes, sums = np.zeros((2, 5)), np.zeros((2, 5))
    add_expected(changes, y, np.ones(20, np.uint32), rows, errors, probabilities)
    assert changes == pytest.approx(np.outer([0, 1], np.bincount(rows, probabilities * (errors - y[rows]), 5)))
    add_weighted(sums, np.outer([1, 2], errors), probabilities, rows)
    assert sums == pytest.approx(np.outer([1, 2], np.bincount(rows, errors * probabilities, 5)))
