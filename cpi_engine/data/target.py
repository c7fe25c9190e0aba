"""What a model predicts, and how y is coded for it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data.feature import as_numbers
from cpi_engine.data.labels import UNKNOWN, Label, encode_labels, plain_labels
from cpi_engine.errors import DataMismatchError, InvalidModelError
from cpi_engine.pickles import public
from cpi_engine.text import first_row, listing

SCORES = {"risk": "survival", "time": "survival", "rank": "ranking"}


@public
@dataclass(frozen=True, kw_only=True)
class Target:
    """One outcome. A number takes one output of the forest; classes, or the times of a curve, take one each.

    Attributes
    ----------
    name
        The column's name, where the model stores it.
    classes
        The class labels in the order of their outputs, or None for regression.
    times
        For survival: the rising times at which a leaf holds the chance of being free of the event. It is 1 before the
        first, and constant between them. y then has two columns, and `name` is that of the time.
    event
        For survival: the name of the column that says whether the event was seen.
    cutoffs
        A number above 0 for each class, if the model does not decide for the largest share. It then decides for the
        class whose share is the largest multiple of its cutoff.
    quantile
        The level, between 0 and 1, if the number is a quantile of y and not its mean.
    score
        What a higher number means, if only the order of the numbers counts: an earlier event for ``"risk"``, a later
        one for ``"time"``, and a higher place within its query for ``"rank"``. For the first two, y is as for survival.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> answer = cpi.Target(classes=("no", "yes"))
    """

    name: str | None = None
    classes: tuple[Label, ...] | None = None
    times: tuple[float, ...] | None = None
    event: str | None = None
    cutoffs: tuple[float, ...] | None = None
    quantile: float | None = None
    score: Literal["risk", "time", "rank"] | None = None

    def __post_init__(self) -> None:
        if self.name is not None:
            object.__setattr__(self, "name", str(self.name))
        if self.classes is not None:
            object.__setattr__(self, "classes", plain_labels(self.classes, "the target"))
            if not self.classes:
                raise InvalidModelError("A target needs at least one class, or classes=None for regression.")
        if self.times is not None:
            times = np.asarray(self.times, np.float64)
            if self.classes or not (len(times) and np.isfinite(times).all() and (np.diff(times) > 0).all()):
                raise InvalidModelError("A survival target needs finite, rising times, and no classes.")
            object.__setattr__(self, "times", tuple(times.tolist()))
        if self.cutoffs is not None:
            cutoffs = tuple(map(float, self.cutoffs))
            if len(cutoffs) != len(self.classes or ()) or not all(0 < cutoff < np.inf for cutoff in cutoffs):
                raise InvalidModelError(f"cutoffs needs a number above 0 for each class, not {listing(cutoffs)}.")
            object.__setattr__(self, "cutoffs", cutoffs)
        if self.quantile is not None:
            if self.classes or self.times or not 0 < self.quantile < 1:
                raise InvalidModelError(f"A quantile is of a number, at a level between 0 and 1, not {self.quantile}.")
            object.__setattr__(self, "quantile", float(self.quantile))
        if self.score is not None and (self.score not in SCORES or self.classes or self.times or self.quantile):
            raise InvalidModelError(f"A score is one number, of the kind {listing(SCORES)}, not {self.score!r}.")

    @classmethod
    def numbered(cls, n_classes: int, y: Any = None) -> "Target":
        """For a model whose classes are 0, 1, ...: y's labels, sorted as by `LabelEncoder`, if it has as many.

        Examples
        --------
        >>> cpi.Target.numbered(2, ["yes", "no", "yes"]) == answer
        True
        """
        found = [] if y is None else pd.Series(np.asarray(y).ravel()).dropna().unique().tolist()
        sortable = len({isinstance(label, str) for label in found}) == 1
        if len(found) == n_classes and sortable and set(found) != set(range(n_classes)):
            return cls(classes=tuple(sorted(found)))
        return cls(classes=tuple(range(n_classes)))

    @property
    def n_outputs(self) -> int:
        return len(self.classes or self.times or ()) or 1

    @property
    def task(self) -> str:
        if self.score is not None:
            return SCORES[self.score]
        return "classification" if self.classes else "survival" if self.times else "regression"

    def encode(self, column: Any) -> Floats:
        """The column as float64 values, or as positions among `classes`.

        Examples
        --------
        >>> answer.encode(["yes", "no"]).tolist()
        [1.0, 0.0]
        """
        if self.classes is None:
            values = as_numbers(column, "y")
        else:
            codes, unknown = encode_labels(column, self.classes)
            if unknown:
                raise DataMismatchError(
                    f"y holds {listing(unknown)}, which the model never saw, first in {first_row(codes == UNKNOWN)}; "
                    f"its classes are {listing(self.classes)}. Use these labels, or leave out the other rows."
                )
            values = np.where(codes < 0, np.nan, codes)
        bad = np.flatnonzero(~np.isfinite(values))
        if len(bad):
            raise DataMismatchError(
                f"y is missing (NaN) or infinite in {len(bad)} of {len(values)} rows, first in row "
                f"{bad[0] + 1}. No model was fitted on such rows: leave them out of X and y."
            )
        return values


def decisions(target: Target, shares: Floats) -> Ints:
    """Return the position of the class that the model decides for. The classes are the last axis of `shares`."""
    return (shares if target.cutoffs is None else shares / target.cutoffs).argmax(axis=-1)


def priorities(target: Target, predictions: Floats) -> Floats:
    """Reduce the last axis of scores or survival curves to one number, which is higher for a row that comes first."""
    return predictions[..., 0] if target.score in ("risk", "rank") else -predictions.mean(axis=-1)


def is_plain_number(target: Target) -> bool:
    """Tell whether nothing says that the target is other than a mean."""
    return target.task == "regression" and target.quantile is None
