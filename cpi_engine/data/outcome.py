"""y, coded for a model's targets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpi_engine.arrays import Floats
from cpi_engine.data.alignment import as_table
from cpi_engine.data.labels import UNKNOWN, name_finder
from cpi_engine.data.survival import hazards, kaplan_meier
from cpi_engine.data.target import Target
from cpi_engine.errors import DataMismatchError
from cpi_engine.pickles import public


@public
class Outcome:
    """y as the engine codes it, for an adapter that holds it against what a model recorded.

    Parameters
    ----------
    targets
        What the model predicts.
    y
        As the user gave it. Columns are found by name where all targets have one.

    Attributes
    ----------
    values
        Targets by rows: numbers, or positions among the classes. For survival, the times and then the events.
    by_output
        Outputs by rows: what a perfect model would predict. Not for survival.
    targets
        Each with a name: its own, or that of its column.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> outcome = cpi.Outcome([cpi.Target(times=(1, 2))], {"time": [1, 2], "event": [True, False]})
    """

    def __init__(self, targets: Sequence[Target], y: Any) -> None:
        is_survival = targets[0].task == "survival"
        self.values, self.targets = _code_times(targets[0], y) if is_survival else _code_columns(targets, y)

    @cached_property
    def by_output(self) -> Floats:
        blocks = [
            y[None] if target.classes is None else y == np.arange(target.n_outputs)[:, None]
            for y, target in zip(self.values, self.targets, strict=True)
        ]
        return np.concatenate(blocks, dtype=np.float64)

    def survival_curves(
        self, groups: ArrayLike, weights: ArrayLike, n_groups: int, *, nelson_aalen: bool = False
    ) -> Floats:
        """Groups by the target's times: Kaplan and Meier's estimate, or exp(−H) of Nelson and Aalen's hazard H.

        `groups` and `weights` are by row. A row counts at the first of the times that is not before its own.

        Examples
        --------
        >>> outcome.survival_curves([0, 0], [1, 1], n_groups=1).tolist()
        [[0.5, 0.5]]
        """
        (time, event), times = self.values, np.array(self.targets[0].times)
        slots, shape = np.searchsorted(times, time), (n_groups, len(times) + 1)
        hazard = hazards(slots, event, np.asarray(weights), np.asarray(groups), shape)[:, :-1]
        return np.exp(-hazard.cumsum(axis=1)) if nelson_aalen else kaplan_meier(hazard)


def _code_columns(targets: Sequence[Target], y: Any) -> tuple[Floats, tuple[Target, ...]]:
    table = as_table(y)
    if all(target.quantile for target in targets) and table.shape[1:] in ((), (1,)):  # they are all of this one y
        table = pd.DataFrame(table).iloc[:, [0] * len(targets)]
        table.columns = [name if isinstance(name, str) else "y" for name in table.columns]
    if table.ndim not in (1, 2) or (table.shape[1] if table.ndim == 2 else 1) != len(targets):
        raise DataMismatchError(
            f"The model predicts {len(targets)} target(s), but y has shape {table.shape}. "
            "Pass one column per target, with a value for each row."
        )
    frame = pd.DataFrame(table, copy=False)
    find = name_finder(frame.columns)
    positions = [find(target.name) if target.name else UNKNOWN for target in targets]
    if sorted(positions) == list(range(len(positions))):  # all are found by name
        frame = frame.iloc[:, positions]
    coded, named = [], []
    for index, (target, (label, column)) in enumerate(zip(targets, frame.items(), strict=True)):
        coded.append(target.encode(column))
        fallback = label if isinstance(label, str) else "y" if frame.shape[1] == 1 else f"y{index}"
        named.append(replace(target, name=target.name or fallback))
    return np.array(coded), tuple(named)


def _code_times(target: Target, y: Any) -> tuple[Floats, tuple[Target, ...]]:
    frame = _as_time_and_event(pd.DataFrame(y) if _has_fields(y) else as_table(y), target)
    columns = np.array([Target().encode(column) for _, column in frame.items()])
    # R's Surv also takes 1 for censored and 2 for an event.
    could_be_events = [set(column) <= {0, 1} or set(column) <= {1, 2} for column in columns]
    event = name_finder(frame.columns)(target.event) if target.event else UNKNOWN
    if event == UNKNOWN:
        event = int(could_be_events[1] or not could_be_events[0])
    if not could_be_events[event]:
        raise DataMismatchError("The event column must hold 1 or true where the event was seen, and 0 or false if not.")
    seen = columns[event] == max(columns[event].max(), 1)
    label = frame.columns[1 - event]
    name = target.name or (label if isinstance(label, str) else "time")
    return np.array([columns[1 - event], seen], np.float64), (replace(target, name=name),)


def is_censored(y: Any) -> bool:
    """Tell whether y can be read as times and events."""
    try:
        _code_times(Target(times=(0,)), y)
    except DataMismatchError:
        return False
    return True


def _has_fields(y: Any) -> bool:
    """Tell whether y is a structured array, as that of scikit-survival is."""
    return bool(getattr(getattr(y, "dtype", None), "names", None))


def _as_time_and_event(table: Any, target: Target) -> pd.DataFrame:
    """Also take the forms of boosters: a time that is negative if censored, or a lower and an upper bound."""
    frame = pd.DataFrame(table if table.ndim <= 2 else None)
    is_numeric = all(dtype.kind in "fi" for dtype in frame.dtypes)
    if frame.shape[1] == 1 and is_numeric and target.score and (frame < 0).any(axis=None):
        return frame.abs().assign(seen=frame.iloc[:, 0] > 0)
    if frame.shape[1] != 2:
        raise DataMismatchError(
            f"This is a survival model, so y needs two columns, time and event, and not shape {table.shape}. "
            "On the command line, name them with --time and --event."
        )
    if is_numeric:
        lower, upper = frame.to_numpy().T
        if np.all((upper == lower) | np.isin(upper, (np.inf, -1))):
            return frame.iloc[:, :1].assign(seen=upper == lower)
    return frame
