"""Dropping the weakest features step by step, and fitting again after each."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from cpi_engine.data import Unit
from cpi_engine.inference import Difference, loss_difference
from cpi_engine.selection.trials import Task, Trial, Worth, columns_of

Advance = Callable[[int], Any]

# These constants are empirical. A step takes at most this share of the units that move the prediction.
MAX_PER_STEP = 0.2
MIN_MEASURED = 8  # units whose importance a step measures again
# A step is taken back if it costs this many times what its importances foretold, and this many standard errors more.
SURPRISE, SURPRISE_Z = 4.0, 3.0
# A step may always spend this share of the full model's advantage. The search ends this far past the tolerance.
MIN_BUDGET, FAR_PAST = 0.005, 0.03


class Step(NamedTuple):
    """Holds the `units` that are left, the `rise` in loss over the full model, and what was `dropped` to get here."""

    units: list[Unit]
    rise: Difference
    dropped: dict[str, Worth]
    has_blanks: bool = False

    @property
    def n_columns(self) -> int:
        return len(columns_of(self.units))


class Elimination:
    """Starts from the `full` trial, and uses its folds throughout. The units in `keep` never go.

    `advance` is told how many units each step drops.
    """

    def __init__(self, task: Task, full: Trial, keep: Collection[str], tolerance: float, advance: Advance) -> None:
        self.task = task.with_cv(full.prepared.splits)
        self.full, self.keep, self.advance = full, keep, advance
        self.advantage = max(0.0, full.baseline.constant_loss - full.baseline.mean_loss)
        self.allowed = tolerance * self.advantage
        self._steps = [Step(list(task.units), Difference(0.0, 0.0, 2.0), {})]
        self._trial = full
        self._put_back: set[str] = set()
        self._worths: dict[str, Worth] = {}

    def __iter__(self) -> Iterator[Step]:
        """Yield all units, and then fewer and fewer. A step is taken when it is first needed."""
        for position in count():
            if position == len(self._steps):
                units = self._steps[-1].units
                if len(units) == 1 or all(unit.name in self.keep for unit in units):
                    return
                self._steps.append(self._step_after(self._steps[-1]))
                self.advance(len(self._steps[-1].dropped))
            yield self._steps[position]

    def is_far_past(self, rise: Difference) -> bool:
        """Tell whether no later step can be expected to come back within the tolerance."""
        return rise.estimate - rise.error > self.allowed + FAR_PAST * self.advantage

    def _step_after(self, step: Step) -> Step:
        worths = self._fresh_worths(step)
        going = self._weakest(worths, step)
        while True:
            units = [unit for unit in step.units if unit.name not in going]
            after = self.task.tried_with(units)
            foretold = sum(max(worths[name].importance, 0) for name in going) / 2
            if set(going) <= self._put_back or not self._is_surprise(after, self._trial, foretold):
                break
            if len(going) == 1:
                self._put_back.update(going)
            going = going[: len(going) // 2] or self._weakest(worths, step)
        self._trial = after
        has_blanks = len(after.prepared.model.inputs) > len(columns_of(units))
        rise = loss_difference(after.baseline, self.full.baseline)
        return Step(units, rise, {name: worths[name] for name in going}, has_blanks)

    def _fresh_worths(self, step: Step) -> dict[str, Worth]:
        """Measure the weaker half again. The others can hardly go yet, since importances grow as stand-ins go."""
        names = [unit.name for unit in step.units if unit.name not in self.keep]
        if self._worths:
            names = self._ranked(names, step)[: max(len(names) // 2, MIN_MEASURED)]
        fresh = self._trial.worths(names)
        self._worths |= fresh
        return fresh

    def _ranked(self, names: Collection[str], step: Step) -> list[str]:
        """Order the units that were not put back, or else all, from the first to go."""
        spare = self.allowed - step.rise.estimate
        candidates = [name for name in names if name not in self._put_back] or names
        return sorted(candidates, key=lambda name: _rank(self._worths[name], spare))

    def _weakest(self, worths: Mapping[str, Worth], step: Step) -> list[str]:
        """Name the units of the next step. No two of them stand in for each other."""
        n_moving = sum(unit.name in self.keep or self._worths[unit.name].moves for unit in step.units)
        room = max(int(MAX_PER_STEP * n_moving), 1)
        budget = max(self.allowed, abs(step.rise.estimate), MIN_BUDGET * self.advantage)
        going: list[str] = []
        for name in self._ranked(worths, step):
            worth = worths[name]
            if worth.rivals.isdisjoint(going):
                # Exchanging a feature costs twice what fitting without it does.
                budget -= max(worth.importance, 0) / 2
                room -= worth.moves
                if going and (budget < 0 or room < 0 or len(going) + 1 == len(step.units)):
                    break
                going.append(name)
        return going

    def _is_surprise(self, after: Trial, before: Trial, foretold: float) -> bool:
        """Tell whether a step took something that no exchange could show, such as a column of ones."""
        rise = loss_difference(after.baseline, before.baseline)
        least = max(self.allowed, MIN_BUDGET * self.advantage)
        return rise.estimate > least + SURPRISE * foretold + SURPRISE_Z * rise.error


def _rank(worth: Worth, spare: float) -> tuple[bool, bool, float]:
    """Put what seems to be plain noise before what others stand in for, as long as there is so much loss to `spare`.

    Both have no importance. But in a model that goes by distances, a feature's stand-ins outweigh the noise.
    """
    is_noise = not (worth.is_clear or worth.is_predicted) and worth.importance / 2 <= spare
    return worth.moves, not is_noise, worth.importance
