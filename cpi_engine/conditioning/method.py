"""What a method is: a way to cut one tree's scored rows into cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data.sample import Sample
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.routing import Routing
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema.binned import BinnedTree
from cpi_engine.schema.forest import Forest, split_counts

# A kernel of `kernels.landings`, with all but its last three arguments given.
Fill = Callable[[int, Ints, Floats], tuple[int, int]]


class Unit(NamedTuple):
    """Features that move together and get one value: mostly a single one."""

    name: str
    features: tuple[int, ...]


@dataclass(frozen=True)
class ScoredTree:
    """A tree with the rows that it is scored on, in the order of their leaves.

    Its movers are the units that it splits on; `units` holds their positions in the task. Methods that score the
    same tree share their work through `memo`.
    """

    binned: BinnedTree
    rows: Ints
    units: Ints
    routing: Routing
    held_out: bool
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def members(self) -> Bools:
        """Movers by columns."""
        return self.routing.owner == np.arange(len(self.units))[:, None]


class Partition(NamedTuple):
    """Cells of positions among the scored rows. `given` is movers by columns: what this tree holds fixed."""

    cells: Cells
    given: Bools | None = None


@dataclass(frozen=True)
class Task:
    """What a method is asked to make cells for."""

    forest: Forest
    sample: Sample
    units: Sequence[Unit]
    held_out: bool
    workers: Workers

    @cached_property
    def n_splits(self) -> Ints:
        return split_counts(self.forest)


@dataclass(frozen=True)
class Plan:
    """A method's step for one tree; the features that it holds fixed in every tree, and its own columns of the
    diagnostics, by unit; and notes for the result. A method that permutes nothing gives its own `landings`, and where
    they end."""

    partition: Callable[[ScoredTree], Partition]
    given: Sequence[Ints] | None = None
    diagnostics: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    landings: Callable[[ScoredTree], tuple[Fill, int]] | None = None


class Method(ABC):
    name: ClassVar[str]
    # Whether a row can draw its own value, as in a plain permutation.
    _own_donor: ClassVar[bool] = True
    # Whether cells come from the trees' splits on selected features.
    _is_grid: ClassVar[bool] = False
    _conditions: ClassVar[bool] = True
    _permutes: ClassVar[bool] = True

    @abstractmethod
    def _prepare(self, task: Task) -> Plan:
        """Do what all trees share."""

    def _settings(self) -> dict[str, Any]:
        """As a result file stores them."""
        return {name: np.asarray(value).item() for name, value in vars(self).items()}
