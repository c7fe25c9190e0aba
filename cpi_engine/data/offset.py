"""A known part of each row's prediction, which the model does not learn, such as the time that a policy was held."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from cpi_engine.arrays import Floats, Ints

# From predictions and offsets to the predictions that include them.
Shift = Callable[[Floats, Floats], Floats]
SHIFTS: dict[str, Shift] = {
    "identity": np.add,
    "exp": lambda predicted, offsets: predicted * np.exp(offsets),
    "logistic": lambda predicted, offsets: expit(logit(predicted.clip(0, 1)) + offsets),
}
LINK_FUNCTIONS: dict[str | Shift, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "exp": np.log,
    "logistic": logit,
}


@dataclass(frozen=True)
class Offset:
    """Holds the `values` by row on the scale of the `link`. An exposure is an offset of its logarithm under "exp"."""

    values: Floats
    link: str | Shift

    def shift(self, predicted: Floats, offsets: Floats) -> Floats:
        return (SHIFTS[self.link] if isinstance(self.link, str) else self.link)(predicted, offsets)

    def added(self, rows: Ints, predictions: Floats, has_classes: bool) -> Floats:
        """Return predictions with their offsets. Rows are the first axis, and outputs the last."""
        offsets = self.values[rows].reshape(-1, *[1] * (predictions.ndim - 1))
        return self.shifted(predictions, offsets, has_classes)

    def shifted(self, predictions: Floats, offsets: Floats, has_classes: bool) -> Floats:
        """Shift all outputs, or of two classes the share of the second."""
        if not has_classes:
            return self.shift(predictions, offsets)
        second = self.shift(predictions[..., 1:], offsets)
        return np.concatenate([1 - second, second], axis=-1)

    def removed(self, y: Floats) -> Floats:
        """Return a number for each row as if its offset were 0."""
        return self.shift(y, -self.values)

    def of_constant(self, rows: Ints, y: Floats, weight: Floats) -> Floats:
        """Return these rows' predictions under the one constant that gives the mean of y."""
        from scipy.optimize import brentq

        offsets = self.values[rows]
        mean = np.full(len(rows), np.average(y, weights=weight))

        def excess(start: float) -> float:
            return np.average(self.shift(mean, offsets - start), weights=weight) - mean[0]

        low, high = offsets.min(), offsets.max()
        return self.shift(mean, offsets - (brentq(excess, low, high) if excess(low) * excess(high) < 0 else low))

    def level(self, rows: Ints, y: Floats, weight: Floats) -> float:
        """Return that constant on the link's scale, or 0 if no finite one gives the mean of y."""
        with np.errstate(divide="ignore", invalid="ignore"):
            levels = LINK_FUNCTIONS[self.link](self.of_constant(rows, y, weight)) - self.values[rows]
        level = float(np.median(levels))
        return level if np.isfinite(level) else 0.0
