"""What every loss offers."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Offset, Sample, decisions
from cpi_engine.errors import CPIError

UserLoss = Callable[[Any, Any], Any]
# From row numbers, and for each the number of a prediction, to the row's loss under that prediction.
RowLosses = Callable[[Ints, Ints], Floats]
ONLY_EXPLAIN = "scikit-learn's scorers and metrics judge a whole model, so only cpi.explain takes them."


class Loss(ABC):
    """A loss that `is_mean` over rows can score any row alone. Any other must be given all rows at once, and then
    takes several sets of predictions, one above the other. Without `has_row_values`, every row then gets the loss of
    the whole set. One that `reads_labels` needs only the predicted class, and one that `reads_only_order` only how the
    rows rank."""

    name: str
    is_mean = has_row_values = True
    reads_labels = reads_only_order = is_negated_score = False

    @property
    def settings(self) -> dict[str, Any]:
        """Return what a result must record of the loss besides its name."""
        return {}

    def within(self, sets: Ints) -> "Loss":
        """Return the loss for predictions whose order means something only within these sets, numbered without gaps."""
        return self

    @abstractmethod
    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        """`predictions` has a column for each of the target's outputs; one that is NaN will not be asked for. Row
        numbers are positions in `rows`."""

    @abstractmethod
    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        """`share` is each row's part of the weight."""

    def of_best_constant(self, sample: Sample, rows: Ints) -> float:
        """The loss of the best prediction that ignores X, as the mean over targets."""
        share = sample.weight[rows] / sample.weight[rows].sum()
        if sample.offset is not None:
            return self._of_best_constant_with_offset(sample, sample.offset, rows, share)
        return float(np.mean([self._of_best_constant(sample, at, rows, share) for at in range(len(sample.targets))]))

    def _of_best_constant_with_offset(self, sample: Sample, offset: Offset, rows: Ints, share: Floats) -> float:
        """Search on the link's scale, from the constant that gives the mean of y."""
        from scipy.optimize import minimize

        has_classes = sample.targets[0].classes is not None
        start = offset.of_constant(rows, sample.y[0, rows], share)[:, None]
        start = np.hstack([1 - start, start]) if has_classes else np.tile(start, len(sample.targets))
        unit = np.std(sample.y[0, rows] - start[:, 0]) if offset.link == "identity" else 1

        def loss_at(steps: Floats) -> float:
            predictions = offset.shifted(start, unit * steps, has_classes)
            return float(share @ self.of_rows(sample, rows, predictions[:, None])[:, 0])

        simplex = np.vstack([np.zeros(len(sample.targets)), 0.2 * np.eye(len(sample.targets))])
        options = {"initial_simplex": simplex, "xatol": 1e-5, "fatol": np.inf}
        return float(minimize(loss_at, simplex[0], method="Nelder-Mead", options=options).fun)

    def of_rows(self, sample: Sample, rows: Ints, predictions: Floats) -> Floats:
        """From rows by lanes by outputs to rows by lanes, as the mean over targets."""
        n_lanes, own = predictions.shape[1], np.arange(len(rows), dtype=np.uint32)
        if n_lanes > 1 and not self.is_mean:
            return np.hstack([self.of_rows(sample, rows, predictions[:, [lane]]) for lane in range(n_lanes)])
        by_target = self.by_target(sample, rows, predictions.reshape(len(rows) * n_lanes, -1)).values()
        pairs = np.repeat(own, n_lanes), np.arange(len(rows) * n_lanes, dtype=np.uint32)
        found = [losses(*pairs).reshape(len(rows), n_lanes) for losses in by_target]
        return found[0] if len(found) == 1 else np.mean(found, axis=0)

    def kept(self, sample: Sample, predictions: Floats) -> Floats:
        """Reduce predictions to what `of_kept` needs: for a loss on labels, one class in place of all shares."""
        return (
            decisions(sample.targets[0], predictions)[..., None].astype(np.float32)
            if self.reads_labels
            else predictions
        )

    def of_kept(self, sample: Sample, rows: Ints, kept: Floats) -> Floats:
        """Do as `of_rows` does, from predictions in the form of `kept`."""
        if not self.reads_labels:
            return self.of_rows(sample, rows, kept)
        certain = np.eye(sample.targets[0].n_outputs)
        return np.hstack([self.of_rows(sample, rows, certain[labels.astype(int)]) for labels in kept.swapaxes(0, 1)])

    def by_target(
        self, sample: Sample, rows: Ints, predictions: Floats, outputs: Sequence[int] | None = None
    ) -> dict[int, RowLosses]:
        """For each target among `outputs`, which the columns of `predictions` stand for: by default all.

        If they hold just one of a target's classes, the others count as shares of 0.
        """
        found, start = {}, 0
        columns = range(predictions.shape[1]) if outputs is None else outputs
        for index, target in enumerate(sample.targets):
            first, end = bisect_left(columns, start), bisect_left(columns, start + target.n_outputs)
            own = predictions[:, first:end]
            if own.shape[1] == target.n_outputs:
                found[index] = self.of_target(sample, index, rows, own)
            elif own.shape[1]:
                found[index] = self.of_target(
                    sample, index, rows, own * (np.arange(target.n_outputs) == columns[first] - start)
                )
            start += target.n_outputs
        return found


def function_name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def call_user_loss(function: UserLoss, y_true: np.ndarray, prediction: Floats) -> Floats:
    if not len(y_true):
        return np.empty(0)
    try:
        losses = np.array(function(y_true, prediction), dtype=np.float64)
    except ValueError as error:
        if getattr(function, "__module__", "").startswith("sklearn.metrics"):
            raise CPIError(ONLY_EXPLAIN) from error
        raise
    if losses.shape != y_true.shape:
        raise CPIError(
            f"The loss function must return one loss per row, shape {y_true.shape}, but returned shape "
            f"{losses.shape}. Leave out the mean, as in: lambda y, prediction: abs(y - prediction). {ONLY_EXPLAIN}"
        )
    if not np.isfinite(losses).all():
        raise CPIError("The loss function returned NaN or infinity. Clip the predictions that it cannot score.")
    return losses
