"""The user's `score_model`: a scikit-learn regressor in place of the built-in models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.errors import CPIError
from cpi_engine.score_models.design import Design, is_outside


def predicted_by(regressor: Any, design: Design, target: Floats, members: Sequence[int]) -> Floats:
    """Fit a clone in each fold, on the other features' columns and on the target's means by their many levels."""
    from sklearn.base import clone

    columns = design.matrix[is_outside(design.owner, members)]
    many_levels = [
        levels.astype(int)
        for feature, levels in design.levels.items()
        if feature not in members and design.is_nominal(feature) and levels.max() >= tuning.MAX_INDICATORS
    ]
    predicted = np.zeros(len(target))
    for train, test in design.folds:
        means = [_level_means(levels, target, train) for levels in many_levels]
        table = np.vstack([columns, *means], dtype=np.float64).T
        if table[train].size:
            try:
                fitted = clone(regressor, safe=False)
                fitted.fit(table[train], target[train])
                predicted[test] = np.ravel(fitted.predict(table[test]))
            except ValueError as error:
                raise CPIError(f"The score_model failed: {error}. Choose another, or leave it out.") from error
    if not np.isfinite(predicted).all():
        raise CPIError("The score_model predicted NaN or infinity. Choose another, or leave it out.")
    return predicted


def _level_means(levels: Ints, target: Floats, train: Ints) -> Floats:
    """Return the mean of each row's level among the training rows. Each half of these gets that of the other half."""
    means = np.empty(len(target))
    for known, asked in ((train, slice(None)), (train[::2], train[1::2]), (train[1::2], train[::2])):
        sums, counts = (np.bincount(levels[known], values, levels.max() + 1) for values in (target[known], None))
        means[asked] = (sums / (counts + 1))[levels[asked]]
    return means


def describe_regressor(model: Any) -> str | None:
    return None if model is None else " ".join(repr(model).split())
