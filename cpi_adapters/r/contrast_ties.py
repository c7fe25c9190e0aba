"""Polynomial contrasts give two levels the same number but for rounding, and trees split between the two.

The last digit depends on the machine that R ran on. The training rows tell it: on the wrong sides, they leave leaves
empty.
"""

from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.formula import ModelMatrix, NotReproduced, with_part

ROUNDING = 1e-9


def with_ties_settled(forest: cpi.Forest, training_rows: Any) -> cpi.Forest:
    matrix = forest.transform and forest.transform.function
    if not isinstance(matrix, ModelMatrix):
        return forest
    for feature, (part, *_) in enumerate(matrix.products):
        if not part.is_approximate:
            continue
        values = np.array(part.by_level)
        cuts = np.concatenate([tree.threshold[~tree.is_leaf & (tree.feature == feature)] for tree in forest.trees])
        for cut in np.unique(cuts):
            tied = np.flatnonzero(np.abs(values - cut) < ROUNDING)
            if len(tied) < 2:  # a level halfway between two others has no tie, and is out of bag at this split
                continue
            unsettled = NotReproduced(f"the last digit of the contrast {forest.feature_names[feature]}")
            if len(tied) > 2 or training_rows is None:
                raise unsettled
            ways = [values.copy(), values.copy()]
            ways[0][tied], ways[1][tied] = cut + np.outer([1, -1], [-1, 1]) * ROUNDING / 2
            reached = [_leaves_reached(with_part(matrix, feature, way), forest, training_rows) for way in ways]
            if reached[0] == reached[1]:
                raise unsettled
            values = ways[np.argmax(reached)]
            matrix = with_part(matrix, feature, values)
    return matrix.attached_to(forest)


def _leaves_reached(matrix: ModelMatrix, forest: cpi.Forest, rows: Any) -> int:
    return sum(len(np.unique(leaves)) for leaves in matrix.attached_to(forest).apply(rows).T)
