"""The facts about a forest that explain why its importance differs from another's."""

from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.engine import Study, TreeLoop
from cpi_engine.schema import BinnedTree, Tree, outputs_of


def facts(loop: TreeLoop) -> dict[str, Any]:
    """Means over trees; and the loss of their mean prediction, beside that of the best constant."""
    forest, study, sample = loop.forest, loop.study, loop.study.sample
    sums, depths = np.zeros((sample.n_rows, forest.n_outputs)), []
    counts = np.zeros_like(sums)
    for tree in forest.trees:
        binned = BinnedTree(tree, sample.columns)
        rows = loop.scorer.scored_rows(tree)
        cells = np.ix_(rows, np.array(outputs_of(tree)))
        sums[cells] += tree.value[binned.leaves[rows]]
        counts[cells] += 1
        depths.append(int(binned.depth.max()))
    rows = np.flatnonzero(counts.all(axis=1))
    return {
        "adapter": forest.adapter or "-",
        "trees": len(forest.trees),
        "depth": np.mean(depths),
        "leaf_size": np.mean([_rows_grown_on(tree) / tree.is_leaf.sum() for tree in forest.trees]),
        "bag_share": np.mean([np.nan if tree.in_bag is None else np.mean(tree.in_bag > 0) for tree in forest.trees]),
        loss_column(study): _loss(study, rows, sums[rows] / counts[rows]),
        "constant_loss": study.loss.of_best_constant(sample, rows) if sample.weight[rows].any() else np.nan,
    }


def loss_column(study: Study) -> str:
    return "held_out_loss" if study.sample.held_out else "oob_loss"


def _rows_grown_on(tree: Tree) -> float:
    if tree.in_bag is not None:
        return float(np.count_nonzero(tree.in_bag))
    return np.nan if tree.row_count is None else tree.row_count[tree.is_leaf].sum()


def _loss(study: Study, rows: Ints, predictions: Floats) -> float:
    weight = study.sample.weight[rows]
    if not weight.any():
        return np.nan
    return float(np.average(study.loss.of_rows(study.sample, rows, predictions[:, None])[:, 0], weights=weight))


def model_facts(info: dict[str, Any]) -> dict[str, Any]:
    """Of a whole model, from its explanation."""
    constant = np.nan if info["constant_loss"] is None else info["constant_loss"]
    return {
        "kind": info["model"],
        "path": info["path"],
        f"{info['rows']}_loss": info["model_loss"],
        "constant_loss": constant,
    }
