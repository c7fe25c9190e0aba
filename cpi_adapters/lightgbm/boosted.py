"""LightGBM's boosted trees."""

from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.rows import read_boosted_target
from cpi_adapters.lightgbm.features import read_features
from cpi_adapters.lightgbm.links import link_of
from cpi_adapters.lightgbm.source import has_two_classes
from cpi_adapters.lightgbm.text import TextModel
from cpi_adapters.lineage import unsupported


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
