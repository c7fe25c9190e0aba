"""A saved randomForest in the layout of an export."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.jsonlite import set_bits
from cpi_adapters.r.values import RValue

LEAF = -1


def as_export(fit: RValue, levels: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """`levels` has the labels that randomForest does not keep: those of text, and of a formula's ordered factors."""
    forest = fit["forest"]
    if not forest or fit["type"].texts() == ["unsupervised"]:
        raise cpi.UnsupportedModelError("This randomForest has no trees, or no response. Fit it with both.")
    names = fit["importance"].attribute("dimnames").members()[0].texts()
    n_levels = forest["ncat"].numbers()
    features = []
    for name, count, kept in zip(names, n_levels, forest["xlevels"].members(), strict=False):
        labels = kept.texts() or list(levels.get(name, ()))
        features.append({"name": name, "levels": labels, "ordered": bool(labels and count == 1)})
    return {
        "package": "randomForest",
        "features": features,
        "target": {"names": None, "classes": fit["y"].attribute("levels").texts()},
        "y": [fit["y"].numbers().ravel()],
        "trees": _trees(forest, fit["inbag"], n_levels),
        "oob_prediction": _oob_prediction(fit),
        "refuses_missing": True,
        "bias_corrected": bool(fit["coefs"]),
        "bias_line": fit["coefs"].numbers(),
        "cutoffs": forest["cutoff"].numbers(),
    }


def _trees(forest: RValue, bags: RValue, n_levels: np.ndarray) -> list[dict[str, Any]]:
    sizes = forest["ndbigtree"].numbers().astype(int)
    status, features, points, values = (
        forest[key].numbers().reshape(-1, len(sizes)) for key in ("nodestatus", "bestvar", "xbestsplit", "nodepred")
    )
    if forest["treemap"]:
        left, right = forest["treemap"].numbers().reshape(-1, 2, len(sizes)).swapaxes(0, 1)
    else:
        left, right = (forest[key].numbers().reshape(-1, len(sizes)) for key in ("leftDaughter", "rightDaughter"))
    draws, trees = bags.numbers(), []
    for index, size in enumerate(sizes):
        is_split, point = status[:size, index] != LEAF, points[:size, index]
        feature = np.maximum(features[:size, index], 1).astype(int)
        by_mask = np.flatnonzero(is_split & (n_levels[feature - 1] > 1))
        tree = {
            "left": left[:size, index] * is_split,
            "right": right[:size, index] * is_split,
            "feature": feature,
            "threshold": point,
            "set_nodes": (by_mask + 1).tolist(),
            "sets": [[bit + 1 for bit in set_bits(mask)] for mask in point[by_mask]],
            "value": values[:size, index],
            "in_bag": draws[:, index] if bags else None,
        }
        trees.append(tree)
    return trees


def _oob_prediction(fit: RValue) -> np.ndarray | None:
    """combine() drops the errors, and leaves predictions that are no longer those of the trees."""
    if fit["err.rate"]:
        votes = fit["votes"].numbers()
        return votes / votes.sum(axis=1, keepdims=True)
    return fit["predicted"].numbers().ravel() if fit["mse"] and not fit["coefs"] else None
