"""From a LightGBM model to a forest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.leaves import SHARES, leaf_fields, wants_shares, with_shares, with_training
from cpi_adapters.gradient_trees.rows import Rows, read_boosted_target, read_target
from cpi_adapters.lightgbm.bags import recover_bags, samples_rows
from cpi_adapters.lightgbm.features import read_features
from cpi_adapters.lightgbm.links import link_of
from cpi_adapters.lightgbm.objective import LightGBMObjective
from cpi_adapters.lightgbm.source import has_two_classes, own_leaves, own_prediction, text_of
from cpi_adapters.lightgbm.text import TextModel
from cpi_adapters.lineage import descends_from, unsupported

NO_BAGGING = "It was fitted without bagging: refit with subsample_freq=1 (bagging_freq) and subsample below 1."
NEEDS_DATA = "They are replayed from the training data: pass it to load_forest, or to cpi convert --data."
EARLY_BAGS = "Those of LightGBM 2 depend on its threads, and cannot be replayed: refit with a later version."
SQUARED_LATE = "With reg_sqrt, LightGBM squares the mean of its trees. This is the mean of their squares."
UNWEIGHTED = (
    "The model was fitted with row weights that were not given, so its leaves hold unweighted class shares. "
    "Pass fit_weight to load_forest (--fit-weight) for the weighted ones."
)


class LightGBMAdapter:
    """LightGBM's boosted trees and random forests, live or as a text file"""

    name = "lightgbm"

    def accepts(self, model: Any) -> bool:
        if isinstance(model, Path) and model.is_file():
            with model.open("rb") as file:
                return file.read(32).removeprefix(b"\xef\xbb\xbf").startswith((b"tree\nversion", b"tree\r\nversion"))
        return descends_from(model, "lightgbm", "Booster", "LGBMModel")

    def load(
        self,
        model: Any,
        training: cpi.Training | None,
        *,
        leaves: str = SHARES,
        categorical: Sequence[str | int] | str | None = None,
        in_bag: np.ndarray | None = None,
    ) -> cpi.Forest:
        parsed = TextModel(text_of(model))
        if any(tree.fields.get("is_linear") == "1" for tree in parsed.trees):
            raise unsupported("The leaves of LightGBM's linear trees (linear_tree=True) hold no single value.")
        if not parsed.is_forest:
            return load_boosted(model, parsed, training, categorical)
        if parsed.is_early and (parsed.objective != "regression" or parsed.on_roots):
            raise cpi.UnsupportedModelError(
                "This random forest is from LightGBM 2, whose leaves mean something else than in later versions for "
                f"the objective {parsed.objective!r}. Refit it, or pass its predict function to cpi.explain."
            )
        objective, indices = LightGBMObjective(parsed, hasattr(model, "classes_")), range(len(parsed.trees))
        targets = [read_target(objective.n_classes, model, training)]
        steps = [objective.steps(index) for index in indices]
        native = cpi.Forest(
            features=read_features(parsed, training, categorical),
            trees=[
                cpi.Tree(
                    **parsed.trees[index].structure(),
                    **leaf_fields(objective.native(index), steps[index].outputs, targets),
                )
                for index in indices
            ],
            targets=targets,
            bag_advice=EARLY_BAGS if parsed.is_early else NEEDS_DATA if samples_rows(parsed) else NO_BAGGING,
        )
        native, shares = _with_raw_scores(native, parsed), wants_shares(leaves, targets)
        if training is None or parsed.is_early:
            return with_shares(native, steps, [objective.inverted(index) for index in indices]) if shares else native

        rows = Rows(native, training)
        bags = recover_bags(parsed, rows, in_bag)
        weights = _weights(parsed, objective, rows, bags) if objective.even_hessians else None
        if weights is None and shares:
            native = native.replace(notes=[UNWEIGHTED])
        must_follow = objective.plain_steps and weights is not None
        weights = weights or [rows.weight] * parsed.trees_per_round
        by_tree = [weights[index % len(weights)] for index in indices]
        return with_training(
            native, steps, rows, bags, by_tree, shares=shares, must_follow=must_follow, on_scale=objective.on_scale
        )

    def native_leaves(self, model: Any, X: Any) -> Any:
        return own_leaves(model, X)

    def native_predict(self, model: Any, X: Any) -> Any:
        return own_prediction(model, X)


def _with_raw_scores(forest: cpi.Forest, model: TextModel) -> cpi.Forest:
    """LightGBM applies the link to the mean of each class's raw scores."""
    if model.on_roots:
        return forest.replace(prediction_note=SQUARED_LATE)
    n_scores = model.trees_per_round
    factor = model.slope / (len(model.trees) // n_scores)
    trees = [
        tree.replace(raw_value=factor * stored.score, raw_outputs=[index % n_scores])
        for index, (tree, stored) in enumerate(zip(forest.trees, model.trees, strict=True))
    ]
    return forest.replace(trees=trees, link=link_of(model.objective), base_score=np.zeros(n_scores))


def _weights(
    model: TextModel, objective: LightGBMObjective, rows: Rows, bags: list[np.ndarray]
) -> list[np.ndarray] | None:
    """For each class's trees, the row weights that reproduce the leaves' hessians. None if there are none.

    Class weights are not stored as such, but the hessians are linear in them.
    """
    kinds = rows.outcomes if objective.n_classes else np.ones((1, rows.n))
    found = []
    for output_group in range(model.trees_per_round):
        counted = [
            index for index in range(output_group, len(bags), model.trees_per_round) if model.trees[index].n_splits
        ]
        if not counted:
            found.append(rows.weight)
            continue
        hessian = np.concatenate([np.asarray(model.trees[index].hessian) for index in counted])
        for groups in (kinds.sum(axis=0, keepdims=True), kinds):
            sizes = np.column_stack(
                [
                    np.concatenate([rows.sums(index, bags[index] * group) for index in counted])
                    for group in groups * rows.weight
                ]
            )
            factors = np.linalg.lstsq(sizes, hessian, rcond=None)[0]
            if np.allclose(sizes @ factors, hessian, rtol=1e-5, atol=1e-9 * hessian.max()):
                found.append(rows.weight * (np.maximum(factors / factors.max(), 0) @ groups))
                break
        else:
            return None
    return found


def load_boosted(model: Any, parsed: TextModel, training: cpi.Training | None, categorical: Any) -> cpi.Forest:
    """The leaves already hold the learning rate and dart's weights, and those of the first round the start."""
    n_scores, link = parsed.trees_per_round, link_of(parsed.objective)
    n_classes = n_scores if n_scores > 1 else 2 if has_two_classes(model, parsed.objective, is_forest=False) else None
    if parsed.objective == "custom":
        raise unsupported("This LightGBM model has a custom objective, so it does not say what its raw scores mean.")
    if link is None:
        raise unsupported(f"LightGBM's objective {parsed.objective!r} has a link that a Forest cannot hold.")
    if parsed.on_roots:
        raise unsupported("With reg_sqrt, LightGBM squares the sum of its trees, which a Forest cannot do.")
    if n_classes and link not in ("logistic", "softmax"):
        raise unsupported(f"This LightGBM classifier has the objective {parsed.objective!r}, and no probabilities.")
    if hasattr(model, "get_params") and model.get_params().get("pred_early_stop"):
        raise unsupported("With pred_early_stop, LightGBM sums other trees for each row.")

    trees = [
        cpi.Tree(**tree.structure(), value=parsed.slope * tree.score, outputs=[index % n_scores])
        for index, tree in enumerate(parsed.trees)
    ]
    if parsed.number("num_machines") > 1:  # they only estimate the counts
        trees = [tree.replace(row_count=None) for tree in trees]
    return cpi.Forest(
        features=read_features(parsed, training, categorical),
        trees=trees,
        targets=[read_boosted_target(n_classes, model, training)],
        link=link,
        base_score=np.zeros(n_scores),
    )
