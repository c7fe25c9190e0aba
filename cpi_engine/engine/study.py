"""What is to be measured, whichever loop measures it."""

import platform
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data import Sample, Unit, unit_positions
from cpi_engine.losses import Loss


@dataclass(frozen=True)
class Study:
    """Holds the rows, what gets a value, and the loss. It goes to every worker, so it holds neither the model nor X.

    `units` are those that were asked for, among `all_units`.
    """

    sample: Sample
    all_units: list[Unit]
    units: list[Unit]
    loss: Loss

    @cached_property
    def unit_of_feature(self) -> Ints:
        """Return each feature's position in `units`, or -1."""
        return unit_positions(self.units, len(self.sample.features))

    @cached_property
    def salts(self) -> Ints:
        """Return a number per unit that does not depend on which others were asked for."""
        return np.array([min(unit.features, default=0) for unit in self.units], np.int64)

    @property
    def names(self) -> pd.Index:
        return pd.Index([unit.name for unit in self.units], name="feature")


@cache
def versions() -> dict[str, str]:
    packages = ("cpi-engine", "numpy", "numba", "pandas", "scipy", "scikit-learn")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}
