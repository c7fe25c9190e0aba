"""Text labels for a model that knows its classes only by number, as XGBoost and LightGBM's files do."""

from dataclasses import replace
from typing import Any

import numpy as np

from cpi_engine.data import Target, meaning
from cpi_engine.errors import DataMismatchError
from cpi_engine.schema import Forest
from cpi_engine.text import listing


def with_labels(forest: Forest, X: Any, y: Any, on_record: bool) -> Forest:
    """Return the forest with y's words, sorted as by `LabelEncoder`, in place of the classes 0, 1, ...

    If the rows are `on_record`, the check of the training data will verify that.
    """
    if forest.classes != list(range(forest.n_outputs)) or np.ndim(y) != 1 or np.asarray(y).dtype.kind not in "OU":
        return forest
    labels = Target.numbered(forest.n_outputs, y).classes or ()
    if not all(isinstance(each, str) and isinstance(meaning(each), str) for each in labels):
        return forest
    note = f"The model's classes 0, 1, ... were read as {listing(labels)}, in sorted order."
    target = replace(forest.targets[0], classes=labels)
    labelled = forest.replace(targets=[target], notes=[*forest.notes, note])
    if not on_record:
        _require_labels_fit(labelled, X, y)
    return labelled


def _require_labels_fit(forest: Forest, X: Any, y: Any) -> None:
    """Refuse labels that predict better when they are numbered in another way."""
    from scipy.optimize import linear_sum_assignment

    truth = forest.targets[0].encode(y).astype(np.intp)
    shares = forest.predict(X)
    if len(shares) == len(truth):
        credit = np.array([shares[truth == each].mean(axis=0) for each in range(forest.n_outputs)])
        if (np.diff(linear_sum_assignment(credit, maximize=True)[1]) != 1).any():
            raise DataMismatchError(
                f"The model knows its classes only as 0, 1, ..., and these do not seem to be "
                f"{listing(forest.classes or ())} in this order. Pass y with the numbers that it was fitted on."
            )
