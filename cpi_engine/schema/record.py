"""What a model remembers of its training, beyond each tree's own counts."""

import hashlib
from dataclasses import InitVar, dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from cpi_engine.arrays import Floats
from cpi_engine.errors import InvalidModelError
from cpi_engine.pickles import public
from cpi_engine.schema.tree import frozen

LeafRule = Literal["mean", "vote", "within", "kaplan_meier", "nelson_aalen", "unknown"]


@public
@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """The facts by which the engine tells whether X and y are the training data.

    Attributes
    ----------
    leaf_rule
        How a leaf follows from its in-bag rows: their weighted ``"mean"`` or class shares, their weighted
        majority ``"vote"``, some value ``"within"`` their range, or ``"unknown"``. A survival curve is their
        ``"kaplan_meier"`` estimate, or exp(−H) of their ``"nelson_aalen"`` hazard H.
    impurity
        What the splits reduced: ``"squares"`` (the variance or Gini's index), or ``"entropy"`` (also Poisson deviance).
    fit_weight
        The weight that each draw of a row had in the trees. None if all were equal, or unknown.
    weights_known
        False if rows were weighted, but the weights are lost.
    oob_prediction
        Rows by outputs: the mean of the trees that left the row out, or for votes the winner as a 1 among
        zeros. NaN where there is none.
    oob_loss
        The mean squared error, or the error rate, of `oob_prediction`.
    exact_share
        The share of leaves that must follow from their in-bag rows. Below 1 for a library that now and then grows a
        leaf from other rows than it routes there; give `y` and `oob_prediction` then, to keep the check exact.
    exact_with_missing
        False if the library's leaf records are slightly off when X has missing values.
    y
        The training outcomes as `Target.encode` codes them, targets by rows, where the model kept them or the
        adapter has verified them. Only their `y_digest` is kept. `load_forest` adds it once y has passed.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> record = cpi.Record(leaf_rule="mean", y=[[1.5, 2.0, 0.5]])
    """

    leaf_rule: LeafRule = "unknown"
    impurity: Literal["squares", "entropy"] = "squares"
    fit_weight: Floats | None = None
    weights_known: bool = True
    oob_prediction: Floats | None = None
    oob_loss: float | None = None
    exact_share: float = 1.0
    exact_with_missing: bool = True
    y_digest: str | None = None
    y: InitVar[ArrayLike | None] = None

    def __post_init__(self, y: ArrayLike | None) -> None:
        if y is not None:
            object.__setattr__(self, "y_digest", digest(y))
        if self.leaf_rule not in get_args(LeafRule):
            raise InvalidModelError(f"leaf_rule must be one of {get_args(LeafRule)}, not {self.leaf_rule!r}.")
        if not 0 < self.exact_share <= 1:
            raise InvalidModelError(f"exact_share must be above 0 and at most 1, not {self.exact_share!r}.")
        if self.fit_weight is not None:
            object.__setattr__(self, "fit_weight", frozen(self.fit_weight, np.float64, "fit_weight"))
        if self.oob_prediction is not None:
            prediction = frozen(self.oob_prediction, np.float64, "oob_prediction", matrix=True)
            object.__setattr__(self, "oob_prediction", prediction)
        if self.oob_loss is not None:
            object.__setattr__(self, "oob_loss", float(self.oob_loss))


def digest(y: ArrayLike) -> str:
    """In float32, so that y is still recognized after a trip through a text file."""
    with np.errstate(over="ignore"):
        return hashlib.sha256((np.asarray(y, np.float64) + 0.0).astype("<f4").tobytes()).hexdigest()
