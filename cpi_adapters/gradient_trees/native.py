"""Asking XGBoost or LightGBM itself for a prediction."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def read_once(path: Path, read: Callable[[Path], Any]) -> Any:
    """What `read` makes of the file, kept until the file changes: one result takes many predictions."""
    status = path.stat()
    return _read(path.resolve(), read, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _read(path: Path, read: Callable[[Path], Any], stamp: tuple[int, ...]) -> Any:
    return read(path)


def in_model_order(X: Any, names: Sequence[str] | None) -> Any:
    """The model's columns of a frame that has them all. LightGBM stores a space in a name as an underscore."""
    if not names or not isinstance(X, pd.DataFrame):
        return X
    own = [str(name) for name in X.columns]
    position = {name.replace(" ", "_"): at for at, name in enumerate(own)} | {name: at for at, name in enumerate(own)}
    if own == list(names) or not all(name in position for name in names):
        return X
    return X.iloc[:, [position[name] for name in names]]


def with_complements(shares: np.ndarray) -> np.ndarray:
    """From each target's share of its second class to a column for each class."""
    return np.stack([1 - shares, shares], axis=-1).reshape(len(shares), -1)
