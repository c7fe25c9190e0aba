"""scikit-learn's decision trees, alone or in an ensemble."""

from importlib.metadata import version
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from, unfitted, unsupported
from cpi_adapters.sklearn.bags import read_bags, release
from cpi_adapters.sklearn.boosted import load_boosted
from cpi_adapters.sklearn.trees import own_prediction, read_features, read_targets, read_tree, stored_categories
from cpi_adapters.time_units import with_time_units

TREES = ("DecisionTreeRegressor", "DecisionTreeClassifier")
ENSEMBLES = ("ForestRegressor", "ForestClassifier", "BaggingRegressor", "BaggingClassifier")
BOOSTED = ("BaseGradientBoosting", "BaseHistGradientBoosting", "BaseWeightBoosting")


class SklearnAdapter:
    """scikit-learn's random forests, extra trees, bagged trees, single trees and gradient boosting"""

    name = "sklearn"

    def accepts(self, model: Any) -> bool:
        return descends_from(model, "sklearn", *TREES, *ENSEMBLES, *BOOSTED)

    def load(self, model: Any, training: cpi.Training | None) -> cpi.Forest:
        if descends_from(model, "sklearn", *BOOSTED):
            return load_boosted(model)
        try:
            return self._load_bagged(model, training)
        except AttributeError as error:
            raise unsupported(
                f"This {type(model).__name__} lacks what scikit-learn {version('scikit-learn')} expects ({error}), so "
                "it was probably pickled by another version. Install that version, or refit the model."
            ) from error

    def _load_bagged(self, model: Any, training: cpi.Training | None) -> cpi.Forest:
        members = _members(model)
        features, targets = read_features(model, _categories(model, members)), read_targets(model)
        bags, advice = read_bags(model, training)
        trees = [
            read_tree(member, features, bag, columns, targets[0].n_outputs)
            for (member, columns), bag in zip(members, bags, strict=True)
        ]
        # Rows of weight 0 are not counted, which can hide from `read_tree` that a sampler handed the tree copies.
        for index, sampler in enumerate(getattr(model, "samplers_", ())):
            if len(set(sampler.sample_indices_)) < len(sampler.sample_indices_):
                trees[index] = trees[index].replace(row_count=None)
        record = _record(model, members[0][0], trees, training)
        features = with_time_units(features, trees, ("s", "ms", "us", "ns"))
        return cpi.Forest(features=features, trees=trees, targets=targets, record=record, bag_advice=advice)

    def native_leaves(self, model: Any, X: Any) -> Any:
        if hasattr(model, "apply"):
            return model.apply(X)
        if descends_from(model, "sklearn", *BOOSTED):
            return None
        table = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        return np.column_stack([member.apply(table[:, columns]) for member, columns in _members(model)])

    def native_predict(self, model: Any, X: Any) -> Any:
        return own_prediction(model, X)


class SurvivalAdapter(SklearnAdapter):
    """scikit-survival's random survival forests, extra trees and single trees"""

    name = "sksurv"

    def accepts(self, model: Any) -> bool:
        return descends_from(model, "sksurv", "_BaseSurvivalForest", "SurvivalTree")

    def load(self, model: Any, training: cpi.Training | None) -> cpi.Forest:
        if getattr(model, "low_memory", False):
            raise cpi.UnsupportedModelError("With low_memory=True the leaves keep no curves. Refit without it.")
        return super().load(model, training)


def _members(model: Any) -> list[tuple[Any, Any]]:
    """Each tree, and the columns that it was given if it was not given all."""
    trees = [model] if hasattr(model, "tree_") else getattr(model, "estimators_", None)
    if not trees:
        raise unfitted(model)
    if not hasattr(trees[0], "tree_"):
        raise unsupported(f"This {type(model).__name__} is made of {type(trees[0]).__name__}s, and not of trees.")
    return list(zip(trees, getattr(model, "estimators_features_", [None] * len(trees)), strict=True))


def _categories(model: Any, members: list[tuple[Any, Any]]) -> dict[int, tuple[Any, ...]]:
    if members[0][1] is None:
        return stored_categories(model)
    # In bagging, each tree codes its own columns.
    found: dict[int, tuple[Any, ...] | None] = {}
    for member, columns in members:
        own = stored_categories(member)
        if any(found.setdefault(column, own.get(at)) != own.get(at) for at, column in enumerate(columns.tolist())):
            raise unsupported(
                "These bagged trees disagree on which columns are categorical, which max_features=1.0 avoids."
            )
    return {column: labels for column, labels in found.items() if labels is not None}


def _record(model: Any, member: Any, trees: list[cpi.Tree], training: cpi.Training | None) -> cpi.Record:
    # Whether fit weights reached the trees, or only the draws, depends on the release. The trees show it.
    weighted = not all(_weighs_draws_alone(tree) for tree in trees)
    fit_weight = training.fit_weight if weighted and training else None
    class_weighted = any(getattr(each, "class_weight", None) is not None for each in (model, member))
    criterion, clipped = getattr(member, "criterion", None), getattr(member, "monotonic_cst", None) is not None
    rule: Any = "kaplan_meier" if hasattr(model, "unique_times_") else "mean"
    return cpi.Record(
        leaf_rule="unknown" if clipped else "within" if criterion == "absolute_error" else rule,
        impurity="entropy" if criterion in ("entropy", "log_loss", "poisson") else "squares",
        fit_weight=fit_weight,
        weights_known=not weighted or (fit_weight is not None and not class_weighted),
        exact_with_missing=release() >= (1, 8),
    )


def _weighs_draws_alone(tree: cpi.Tree) -> bool:
    if tree.weight is None or tree.in_bag is None:
        return False
    every_row_counts = tree.row_count is None or tree.row_count[0] == np.count_nonzero(tree.in_bag)
    return every_row_counts and tree.weight[0] == tree.in_bag.sum() and np.array_equal(tree.weight, tree.weight.round())
