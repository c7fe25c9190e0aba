"""Noising and the structural measures, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from sklearn.datasets import load_wine
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

import cpi_engine as cpi
from cpi_engine.sampling import permutation
from tests.support import FROM_R, correlated, exported_case, grow, random_forest, seeds, unchecked


def child(tree, node, row):
    value = row[tree.feature[node]]
    by_value = value in tree.left_categories[node] if node in tree.left_categories else value <= tree.threshold[node]
    return (tree.left if (tree.missing_left[node] if np.isnan(value) else by_value) else tree.right)[node]


def path(tree, row):
    nodes = [0]
    while not tree.is_leaf[nodes[-1]]:
        nodes.append(child(tree, nodes[-1], row))
    return nodes


def noised_loss(tree, node, row, y, feature, weight, random_below=False):
    """`weight` is by node for the split-wise rule, and None for the subtree rule."""
    if tree.is_leaf[node]:
        return (tree.value[node, 0] - y) ** 2
    if tree.feature[node] != feature and not random_below:
        return noised_loss(tree, child(tree, node, row), row, y, feature, weight)
    left, right = (
        noised_loss(tree, side[node], row, y, feature, weight, weight is None) for side in (tree.left, tree.right)
    )
    share = 0.5 if weight is None or not weight[node] else weight[tree.left[node]] / weight[node]
    return share * left + (1 - share) * right


@pytest.mark.parametrize("rule", ["splitwise", "subtree"])
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seeds)
def test_noising_is_the_loss_over_all_random_paths(rule, seed):
    forest, X, y = random_forest(seed)
    expected = []
    for tree in forest.trees:
        weight = sum(
            np.bincount(path(tree, row), minlength=len(tree.left)) * int(n)
            for row, n in zip(X, tree.in_bag, strict=True)
        )
        weight, rows = weight if rule == "splitwise" else None, np.flatnonzero(tree.in_bag == 0)
        losses = np.mean(
            [[noised_loss(tree, 0, X[row], y[row], k, weight) for k in range(-1, 4)] for row in rows], axis=0
        )
        expected.append(losses[1:] - losses[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(permutation, "MIN_BUFFER", 1)
        patch.setattr(permutation, "MAX_PATHS", 1)
        np.testing.assert_allclose(
            cpi.noising_importance(unchecked(forest, y), X, y, rule).per_tree, expected, atol=1e-12
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seeds)
def test_depth_paths_and_counts_follow_their_definitions(seed):
    forest, X, y = random_forest(seed)
    found = cpi.structure_importance(unchecked(forest, y), X, y)
    shallowest, counts, shares = [], [], [[] for _ in X]
    for tree in forest.trees:
        depth, waiting = {0: 0}, [0]
        for node in waiting:
            if not tree.is_leaf[node]:
                waiting += [tree.left[node], tree.right[node]]
                depth |= dict.fromkeys(waiting[-2:], depth[node] + 1)
        own = [[depth[node] for node in depth if not tree.is_leaf[node] and tree.feature[node] == k] for k in range(4)]
        shallowest.append([min(each, default=max(depth.values())) for each in own])
        counts.append([len(each) for each in own])
        for row in np.flatnonzero((tree.in_bag == 0) & (len(depth) > 1)):
            features = tree.feature[path(tree, X[row])[:-1]]
            shares[row].append(np.bincount(features, minlength=4) / len(features))
    np.testing.assert_allclose(found["minimal_depth"], np.mean(shallowest, axis=0))
    np.testing.assert_allclose(found["split_count"], np.mean(counts, axis=0))
    np.testing.assert_allclose(
        found["ipm"], np.mean([np.mean(each, axis=0) for each in shares if each] or [np.nan], axis=0)
    )


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(),
        RandomForestRegressor(criterion="poisson", max_depth=3),
        RandomForestClassifier(min_samples_leaf=3),
        RandomForestClassifier(criterion="entropy", class_weight="balanced_subsample"),
        ExtraTreesRegressor(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:No tree that splits has an out-of-bag row")
def test_mdi_equals_scikit_learns(model, weighted):
    X, y = load_wine(return_X_y=True)
    model.set_params(n_estimators=8, random_state=0).fit(X, y, 1 + X[:, 1] if weighted else None)
    np.testing.assert_allclose(cpi.structure_importance(model, X, y)["mdi"], model.feature_importances_, atol=1e-12)


def test_mdi_from_the_rows_equals_mdi_from_the_record(classification):
    model, X, y = classification
    forest = cpi.load_forest(model)
    bare = forest.replace(trees=[tree.replace(weight=None) for tree in forest.trees])
    np.testing.assert_allclose(cpi.structure_importance(bare, X, y)["mdi"], model.feature_importances_)


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("n_classes", [None, 3])
def test_every_measure_puts_the_real_feature_above_the_noise(backend, n_classes):
    X, y = correlated(300)
    y = y if n_classes is None else np.digitize(y, [-1, 1])
    forest = cpi.load_forest(grow(backend, X, y, depth=4), X, y)
    table = cpi.structure_importance(forest, X, y).assign(noising=cpi.noising_importance(forest, X, y).values)
    assert ((table.loc["a"] > table.loc["d"]) == (table.columns != "minimal_depth")).all()


def test_what_noising_cannot_do_is_said(regression):
    with pytest.raises(cpi.CPIError, match="always exact"):
        cpi.noising_importance(*regression, n_repeats=2)
    with pytest.raises(cpi.CPIError, match="Did you mean 'subtree'"):
        cpi.noising_importance(*regression, rule="subtrees")


@pytest.mark.filterwarnings("default")
def test_the_command_reaches_them(run_cpi):
    folder = FROM_R / "varimp_airquality"
    case, files = exported_case(folder), (folder / "forest.json", folder / "forest-data.csv")
    expected = {
        ("minimal_depth",): cpi.structure_importance(*case)["minimal_depth"].min(),
        ("mdi",): cpi.structure_importance(*case)["mdi"].max(),
        ("noising", "--rule", "subtree"): cpi.noising_importance(*case, "subtree").values.max(),
        ("party", "--scale"): cpi.importance(*case, "party", scale=True).values.max(),
    }
    for flags, value in expected.items():
        header, first, *_ = run_cpi("importance", *files, "--format", "csv", "--method", *flags).out.splitlines()
        assert header.startswith("feature,importance,") and float(first.split(",")[1]) == value
    assert "--held-out does not apply" in run_cpi("importance", *files, "--method", "ipm", "--held-out").err
