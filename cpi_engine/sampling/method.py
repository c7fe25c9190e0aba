"""What a method is: a way to move one tree's scored rows to other leaves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Sample, Unit
from cpi_engine.kernels.routing import Routing
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema import BinnedTree, Forest


class Draws(NamedTuple):
    """How many permutations to draw, and the numbers that fix them: for the tree, and for each of its units."""

    n_repeats: int
    seed: tuple[int, int]
    salts: Ints


@dataclass(frozen=True)
class ScoredTree:
    """A tree with the rows that it is scored on, in the order of their leaves.

    `units` holds the positions of those that it splits on. `draws` is None for the mean over all permutations.
    Methods that score the same tree share their work through `memo`.
    """

    binned: BinnedTree
    rows: Ints
    units: Ints
    routing: Routing
    draws: Draws | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def members(self) -> Bools:
        """Units by columns."""
        return self.routing.owner == np.arange(len(self.units))[:, None]


class Transitions(NamedTuple):
    """The other leaves that rows reach. Each batch is valid until the next is asked for."""

    units: Ints
    rows: Ints
    leaves: Ints
    probabilities: Floats


class Perturbation(NamedTuple):
    """What a method does to one tree. By unit: the probability that a row gets another's value; the share of its
    variance that is left within cells; and, if the choice is the tree's own, the columns held fixed."""

    transitions: Iterator[Transitions]
    movable: Floats
    variance_left: Floats
    given: Bools | None = None


class Sampler(NamedTuple):
    """A method that is ready for the trees. It goes to every worker, so it must not hold them.

    By unit: the features that are `given` in every tree, and the method's own columns of the `diagnostics`.
    """

    perturb: Callable[[ScoredTree], Perturbation]
    given: Sequence[Ints] | None = None
    diagnostics: Mapping[str, Sequence[float]] = {}
    notes: Sequence[str] = ()


class Method(ABC):
    name: ClassVar[str]

    @abstractmethod
    def _prepare(self, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers) -> Sampler:
        """Do what all trees share."""

    def _statuses(self, share_unconditioned: pd.Series) -> dict[str, pd.Series]:
        """The method's own statuses, and the units that have them."""
        return {}

    def _collapse_warning(self, names: Sequence[str]) -> Warning:
        return UserWarning(
            "The trees have too few rows to score for any to trade values, so the importances say nothing."
        )

    def _settings(self) -> dict[str, Any]:
        """As a result file stores them."""
        return {name: np.asarray(value).item() for name, value in vars(self).items()}
