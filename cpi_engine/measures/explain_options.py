"""The keywords of `explain`, which the comparison and the report share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

from cpi_engine.data import Groups, Names, RowLabels, row_labels
from cpi_engine.errors import CPIError
from cpi_engine.inference import require_level
from cpi_engine.losses import LossChoice
from cpi_engine.measures.options import RandomState, seed_from
from cpi_engine.models import Rows
from cpi_engine.score_models import require_regressor
from cpi_engine.text import unknown_choice

MOST_DONORS = 1024


@dataclass(frozen=True, kw_only=True)
class ExplainOptions:
    rows: Literal["oob", "held_out"] | None = None
    cv: Any = None
    clusters: Any = None
    order: Any = None
    exposure: Any = None
    offset: Any = None
    cutoff: float | None = None
    by: Any = None
    interactions: int = 0
    loss: LossChoice | None = None
    groups: Groups | None = None
    features: Names | None = None
    sample_weight: Any = None
    alpha: float = 0.05
    score_model: Any = None
    n_donors: int | None = None
    per_row: bool = True
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rows, str | None) or self.rows not in (None, "oob", "held_out"):
            raise unknown_choice("rows", self.rows, ("oob", "held_out"))
        if self.rows is not None and self.cv is not None:
            raise CPIError("cv says which rows are scored, so rows (--held-out) does not apply. Pass one of the two.")
        if self.n_donors is not None and not (
            isinstance(self.n_donors, Integral) and 2 <= self.n_donors <= MOST_DONORS
        ):
            raise CPIError(f"n_donors must be a whole number from 2 to {MOST_DONORS}, not {self.n_donors!r}.")
        if self.cutoff is not None and not (isinstance(self.cutoff, Real) and 0 < self.cutoff < 1):
            raise CPIError(f"cutoff must be a probability between 0 and 1, not {self.cutoff!r}.")
        if not (isinstance(self.interactions, Integral) and self.interactions >= 0):
            raise CPIError(f"interactions must be a number of pairs, such as 5, not {self.interactions!r}.")
        if isinstance(self.cv, Iterator):  # several models may need the same folds
            object.__setattr__(self, "cv", list(self.cv))
        require_level(self.alpha)
        require_regressor(self.score_model)

    def labels(self, X: Any, y: Any) -> RowLabels:
        return row_labels(
            X, y, clusters=self.clusters, order=self.order, exposure=self.exposure, offset=self.offset, by=self.by
        )

    @property
    def scored_rows(self) -> Rows:
        return "cv" if self.cv is not None else self.rows or "oob"

    @cached_property
    def seed(self) -> int:
        return seed_from(self.random_state or 0)
