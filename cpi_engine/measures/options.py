"""The keywords of `importance`, which the sweep, the comparison and the report share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal

import numpy as np

from cpi_engine.data import Groups, Names
from cpi_engine.errors import CPIError
from cpi_engine.losses import LossChoice
from cpi_engine.text import unknown_choice

RandomState = int | np.random.RandomState | np.random.Generator | None


@dataclass(frozen=True, kw_only=True)
class Options:
    loss: LossChoice | None = None
    scale: bool = False
    features: Names | None = None
    groups: Groups | None = None
    rows: Literal["oob", "held_out"] = "oob"
    sample_weight: Any = None
    n_repeats: int | None = None
    per_row: bool = False
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.rows not in ("oob", "held_out"):
            raise unknown_choice("rows", self.rows, ("oob", "held_out"))
        if self.n_repeats is not None and not (isinstance(self.n_repeats, Integral) and self.n_repeats >= 1):
            raise CPIError(f"n_repeats must be None or a whole number from 1, not {self.n_repeats!r}.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        names = [field.name for field in fields(cls)]
        for name in keywords:
            if name in ("fit_weight", "in_bag", "trust", "adapter"):
                raise CPIError(f"{name} is a keyword of load_forest. Load the model with it, and pass the forest.")
            if name not in names:
                raise unknown_choice("option", name, names)
        return cls(**keywords)

    @property
    def held_out(self) -> bool:
        return self.rows == "held_out"

    def draw_seed(self) -> int:
        """A loss that is no mean over rows has no exact form. Its draws are fixed unless the user asks otherwise."""
        if self.n_repeats is not None:
            return seed_from(self.random_state)
        return seed_from(self.random_state or 0) if self.loss == "auc" else 0


def seed_from(state: RandomState) -> int:
    if isinstance(state, Integral) and 0 <= state < 2**63:
        return int(state)
    if isinstance(state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(state.bytes(4))
    if state is None:
        return int.from_bytes(np.random.bytes(4))  # noqa: NPY002  np.random.seed applies, as in scikit-learn
    raise CPIError(f"random_state must be None, a whole number from 0, or a NumPy generator, not {state!r}.")
