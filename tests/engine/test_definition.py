"""The whole engine against the definition, on forests with every kind of split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cpi_engine as cpi
from cpi_engine.sampling import permutation
from tests import twins
from tests.support import correlated, grow, random_forest, seeds, unchecked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # random trees earn every caution
tasks = st.sampled_from(
    [(None, "squared_error"), (None, "absolute_error"), (2, "brier"), (3, "brier"), (3, "error_rate"), (3, "log_loss")]
)
grids = st.builds(
    cpi.Grid, st.sampled_from([0.05, 0.55, 0.95]), st.sampled_from(["in_bag", "oob"]), st.sampled_from([None, 1, 3])
)


@given(seeds, tasks, grids)
def test_grid_equals_its_definition(seed, task, grid):
    forest, X, y = random_forest(seed, task[0])
    weight = np.random.default_rng(seed).random(len(y))
    result = cpi.importance(unchecked(forest, y), X, y, grid, loss=task[1], sample_weight=weight)
    shares = np.zeros((4, 4))
    for index, tree in enumerate(forest.trees):
        oob = np.flatnonzero(tree.in_bag == 0)
        tested = oob if grid.select_on == "oob" else np.flatnonzero(tree.in_bag)
        for feature in range(4):
            cells, held = twins.grid_cells(tree, X, [feature], tested, oob, grid.threshold, grid.max_depth)
            changes = twins.loss_changes(tree, X[oob], y[oob], [feature], cells, twins.LOSSES[task[1]])
            expected = np.average(changes, weights=weight[oob])
            assert result.per_tree.iloc[index, feature] == pytest.approx(expected, abs=1e-12)
            shares[feature, list(held)] += 1 / len(forest.trees)
    assert result.conditioning.to_numpy() == pytest.approx(shares)
    assert result.values.to_numpy() == pytest.approx(result.per_tree.mean())


@given(seeds)
def test_held_out_rows_are_all_scored_and_tested_by_every_tree(seed):
    forest, X, y = random_forest(seed)
    forest = forest.replace(trees=[tree.replace(in_bag=None, row_count=None) for tree in forest.trees])
    result, every = cpi.importance(forest, X, y, cpi.Grid(0.6), rows="held_out"), np.arange(len(X))
    for index, tree in enumerate(forest.trees):
        cells, _ = twins.grid_cells(tree, X, [0], every, every, 0.6)
        changes = twins.loss_changes(tree, X, y, [0], cells, twins.LOSSES["squared_error"])
        assert result.per_tree.iloc[index, 0] == pytest.approx(changes.mean(), abs=1e-12)


@given(seeds)
def test_a_class_gets_the_mean_over_its_own_rows(seed):
    forest, X, y = random_forest(seed, 3, n_trees=1)
    tree, oob = forest.trees[0], forest.trees[0].in_bag == 0
    result = cpi.importance(unchecked(forest, y), X, y, "marginal", loss="brier")
    changes = twins.loss_changes(tree, X[oob], y[oob], [1], np.zeros(len(X)), twins.LOSSES["brier"])
    expected = [changes[y[oob] == label].mean() if label in y[oob] else np.nan for label in range(3)]
    assert result.per_output["x1"].tolist() == pytest.approx(expected, nan_ok=True, abs=1e-12)


def test_trees_per_class_add_up_to_the_brier_score_of_whole_trees():
    forest, X, y = random_forest(3, 3)
    parts = [tree.replace(value=tree.value[:, label], outputs=[label]) for tree in forest.trees for label in range(3)]
    apart = unchecked(forest.replace(trees=parts), y)
    expected, result = cpi.importance(unchecked(forest, y), X, y, loss="brier"), cpi.importance(apart, X, y)
    assert result.values.to_numpy() == pytest.approx(expected.values) and result.values.any()
    assert result.per_output.to_numpy() == pytest.approx(expected.per_output.to_numpy())
    with pytest.raises(cpi.CPIError, match="only the Brier score"):
        cpi.importance(apart, X, y, loss="error_rate")


@pytest.mark.parametrize("method", ["marginal", "matched"])
def test_a_full_buffer_resumes_where_it_stopped(method, monkeypatch):
    X, y = correlated(3000)
    model = grow("sklearn", X, y, 2, None, 1)
    monkeypatch.setattr(permutation, "MIN_BUFFER", 1 << 22)
    expected = cpi.importance(model, X, y, method)
    monkeypatch.setattr(permutation, "MIN_BUFFER", 1)
    assert cpi.importance(model, X, y, method).per_tree.equals(expected.per_tree)
