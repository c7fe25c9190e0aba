"""The kernels and models behind matched cells, against slow twins."""

import numpy as np
from hypothesis import given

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
