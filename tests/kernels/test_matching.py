"""The kernels and models behind matched cells, against slow twins."""

import numpy as np
from hypothesis import given

from cpi_engine.kernels import boosting
from cpi_engine.kernels.matching import labelled_cells, neighbourhoods
from tests.support import seeds


def parts(score, rows, size):
    smallest = max(2, round(size / 2))
    if len(rows) < max(1.5 * size, 2 * smallest):
        return [set(rows)]
    values = score[score[:, rows].var(axis=1).argmax()]
    rows = rows[values[rows].argsort()]
    cuts = range(smallest, len(rows) - smallest + 1)
    best = min(cuts, key=lambda cut: sum(len(side) * values[side].var() for side in np.split(rows, [cut])))
    return parts(score, rows[:best], size) + parts(score, rows[best:], size)


@given(seeds)
def test_neighbourhoods(seed):
    rng = np.random.default_rng(seed)
    score, size = rng.normal(size=(rng.integers(1, 4), rng.integers(1, 80))), rng.uniform(2, 12)
    labels = neighbourhoods(score, size)
    found = [set(np.flatnonzero(labels == label)) for label in range(labels.max() + 1)]
    assert found == parts(score, np.arange(len(labels)), size)


@given(seeds)
def test_cells_keep_labels_together_and_leave_no_row_alone(seed):
    rng = np.random.default_rng(seed)
    labels, rows = rng.integers(0, 9, 40).astype(np.uint32), rng.permutation(40)[: rng.integers(2, 40)]
    expected = [[]]
    for label in range(9):
        if len(expected[-1]) > 1:
            expected.append([])
        expected[-1] += np.flatnonzero(labels[rows] == label).tolist()
    if len(expected[-1]) < 2:
        expected[-2:] = [expected[-2] + expected[-1]]
    members, starts, _ = labelled_cells(labels[None], np.array([0]), rows.astype(np.uint32))
    assert [cell.tolist() for cell in np.split(members, starts[1:-1])] == expected


@given(seeds)
def test_a_boosted_tree_takes_the_best_cut_at_every_node(seed):
    rng = np.random.default_rng(seed)
    table, residuals = rng.integers(0, 6, (90, 3)).astype(np.uint8), rng.normal(size=90)

    def merit(*sides):
        return sum(residuals[side].sum() ** 2 / (side.sum() + boosting.DAMPING) for side in sides)

    nodes = [np.ones(90, bool)]
    for _ in range(boosting.DEPTH):
        options = [
            [(node & (column <= cut), node & (column > cut)) for column in table.T for cut in range(6)]
            for node in nodes
        ]
        allowed = [[pair for pair in pairs if min(map(sum, pair)) >= boosting.SMALLEST_LEAF] for pairs in options]
        best = [
            max([(node,), *pairs], key=lambda sides: merit(*sides)) for node, pairs in zip(nodes, allowed, strict=True)
        ]
        nodes = [side for sides in best for side in sides]
    workspace, left = boosting.workspace_for(table, 6), residuals.copy()
    boosting.add_tree(table, left, np.arange(90, dtype=np.uint32), 90, workspace)
    assert {tuple(workspace.reached == leaf) for leaf in workspace.reached} == set(map(tuple, nodes))
    steps = sum(node * residuals[node].sum() / (node.sum() + boosting.DAMPING) for node in nodes)
    np.testing.assert_allclose(left, residuals - boosting.LEARNING_RATE * steps)


def test_boosting_learns_a_step_and_leaves_noise_alone():
    rng = np.random.default_rng(0)
    table, noise = rng.integers(0, 30, (2000, 3)).astype(np.uint8), rng.normal(size=2000)
    step = 2.0 * (table[:, 1] > 9)
    assert np.std(boosting.boost(table, table.max() + 1, (step + noise)[:1600], 1300) - step[1600:]) < 0.25
    assert np.std(boosting.boost(table, table.max() + 1, noise[:1600], 1300)) < 0.1
