"""The training rows in a forest whose bags are yet to be found."""

from typing import Any

import numpy as np

import cpi_engine as cpi

WAYS_OUT = (
    "pass the bags themselves as in_bag= to load_forest (--in-bag), or score rows that the model never saw with "
    'rows="held_out" (--held-out).'
)


class UnverifiedBagsError(cpi.InBagError, cpi.DataMismatchError):
    """No bags reproduce the trees' counts. The model cannot tell whether the bags or the rows are at fault."""


class Rows:
    """`nodes` is trees by rows. `y` is targets by rows, and `outcomes` outputs by rows."""

    def __init__(self, forest: cpi.Forest, training: cpi.Training) -> None:
        self.training, self.trees = training, forest.trees
        self.nodes = forest.replace(trees=[tree.replace(node_ids=None) for tree in forest.trees]).apply(training.X).T
        self.n = self.nodes.shape[1]
        outcome = cpi.Outcome(forest.targets, training.y)
        self.y, self.outcomes = outcome.values, outcome.by_output
        if self.y.shape[1] != self.n:
            raise cpi.DataMismatchError(f"X has {self.n} rows, but y has {self.y.shape[1]}.")
        self.weight = np.ones(self.n) if training.fit_weight is None else np.asarray(training.fit_weight, np.float64)

    def sums(self, index: int, by_row: np.ndarray) -> np.ndarray:
        """By node of one tree; 0 at its splits."""
        return np.bincount(self.nodes[index], by_row, len(self.trees[index].left))

    def checked_masks(self, in_bag: np.ndarray) -> list[np.ndarray]:
        if in_bag.shape != self.nodes.shape:
            raise cpi.InBagError(f"in_bag must be trees by rows, {self.nodes.shape}, not {in_bag.shape}.")
        return list(in_bag > 0)


def read_boosted_target(n_classes: int | None, model: Any, training: cpi.Training | None) -> cpi.Target:
    """No bags will confirm the order of y's words, so they are left to the engine, which tests it on predictions."""
    target = read_target(n_classes, model, training)
    has_words = any(isinstance(label, str) for label in target.classes or ())
    return read_target(n_classes, model, None) if has_words else target


def read_target(n_classes: int | None, model: Any, training: cpi.Training | None) -> cpi.Target:
    """A model file numbers its classes from 0, and a wrapper may know their labels."""
    if n_classes is None:
        return cpi.Target()
    own, numbers = tuple(getattr(model, "classes_", ())), tuple(range(n_classes))
    target = cpi.Target.numbered(n_classes, training and training.y)
    knows_labels = list(map(str, own)) != list(map(str, numbers))
    return cpi.Target(classes=own) if len(own) == n_classes and (knows_labels or target.classes == numbers) else target
