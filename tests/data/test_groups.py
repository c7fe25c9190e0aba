import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cpi_engine as cpi
from tests import twins
from tests.support import random_forest, seeds, unchecked


@given(seeds, st.sets(st.integers(0, 3), min_size=1).map(sorted), st.sampled_from([0.55, 1]))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_members_share_a_donor_and_are_conditioned_on_outsiders(seed, members, threshold):
    forest, X, y = random_forest(seed)
    result = cpi.importance(unchecked(forest, y), X, y, cpi.Grid(threshold), groups={"group": members})
    for index, tree in enumerate(forest.trees):
        oob = np.flatnonzero(tree.in_bag == 0)
        cells, _ = twins.grid_cells(tree, X, members, np.flatnonzero(tree.in_bag), oob, threshold)
        changes = twins.loss_changes(tree, X[oob], y[oob], members, cells, twins.LOSSES["squared_error"])
        assert result.per_tree.loc[index, "group"] == pytest.approx(changes.mean(), abs=1e-12)


def test_a_group_takes_the_place_of_its_members_and_leaves_the_others_alone(regression):
    plain, grouped = cpi.importance(*regression), cpi.importance(*regression, groups={"pair": ["b", "a"]})
    assert grouped.values.index.tolist() == grouped.conditioning.columns.tolist() == ["pair", "c", "d"]
    assert grouped.values["pair"] > 2 * plain.values[["a", "b"]].sum() and grouped.values[1:].equals(plain.values[2:])
    drawn = cpi.importance(*regression, groups={"pair": ["a", "b"]}, features="pair", n_repeats=100, random_state=0)
    assert drawn.values["pair"] == pytest.approx(grouped.values["pair"], rel=0.02)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"g": ["a", "e"]}, "Unknown feature 'e'"),
        ({"g": []}, "empty"),
        ({"g": ["a", "b"], "h": ["b"]}, "'b' can be in only one group"),
        ({"c": ["a", "b"]}, "Rename"),
        ([["a", "b"]], "must map names"),
    ],
)
def test_bad_groups_are_explained(regression, groups, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.importance(*regression, groups=groups)


def test_a_position_counts_the_input_columns_also_beside_a_group(regression):
    assert list(cpi.importance(*regression, groups={"g": [0, 1]}, features=[2]).values.index) == ["c"]
