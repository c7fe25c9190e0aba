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
from cpi_engine.notes import Note, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema import BinnedTree, Forest


class Permutations(NamedTuple):
    """Says how many permutations to draw, and the numbers that fix them: for the tree, and for each of its units."""

    n_repeats: int
    seed: tuple[int, int]
    salts: Ints


@dataclass(frozen=True)
class ScoredTree:
    """Holds a tree with the rows that it is scored on, in the order of their leaves.

    `units` holds the positions of those that it splits on. `draws` is None for the mean over all permutations.
    Methods that score the same tree share their work through `memo`.
    """

    binned: BinnedTree
    rows: Ints
    units: Ints
    routing: Routing
    draws: Permutations | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def members(self) -> Bools:
        """Mark each unit's columns."""
        return self.routing.owner == np.arange(len(self.units))[:, None]


class Transitions(NamedTuple):
    """Lists the other leaves that rows reach. Each batch is valid until the next is asked for."""

    units: Ints
    rows: Ints
    leaves: Ints
    probabilities: Floats


class Perturbation(NamedTuple):
    """Says what a method does to one tree. For each unit it has the probability that a row gets another's value, the
    share of its variance that is left within cells, and the columns held fixed if the choice is the tree's own."""

    transitions: Iterator[Transitions]
    movable: Floats
    variance_left: Floats
    given: Bools | None = None


class Sampler(NamedTuple):
    """Applies a method to the trees. It goes to every worker, so it must not hold them.

    For each unit it has the features that are `given` in every tree, and the method's own `diagnostics`.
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

    @property
    def _is_conditional(self) -> bool:
        """Tell whether it holds other features fixed."""
        return False

    def _statuses(self, share_unconditioned: pd.Series) -> dict[str, pd.Series]:
        """Return the method's own statuses, and the units that have them."""
        return {}

    def _collapse_warning(self, names: Sequence[str]) -> Note:
        return warning(
            "few_scored_rows",
            "The trees have too few rows to score for any to trade values, so the importances say nothing.",
        )

    def _settings(self) -> dict[str, Any]:
        """Return the settings as a result file stores them."""
        return {name: np.asarray(value).item() for name, value in vars(self).items()}


class PreparedMethod(NamedTuple):
    """Offers the engine what a `Method` keeps from its users."""

    name: str
    is_conditional: bool
    settings: dict[str, Any]
    sampler: Sampler
    statuses: Callable[[pd.Series], dict[str, pd.Series]]
    collapse_warning: Callable[[Sequence[str]], Note]


def prepare_method(
    method: Method, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers
) -> PreparedMethod:
    sampler = method._prepare(forest, sample, units, workers)
    return PreparedMethod(
        method.name, method._is_conditional, method._settings(), sampler, method._statuses, method._collapse_warning
    )
