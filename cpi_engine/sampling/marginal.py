"""Ordinary permutation importance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpi_engine.data import Sample, Unit
from cpi_engine.kernels.cells import Cells
from cpi_engine.parallel.workers import Workers
from cpi_engine.pickles import public
from cpi_engine.sampling.method import Method, Perturbation, Sampler, ScoredTree
from cpi_engine.sampling.permutation import permute_within
from cpi_engine.schema import Forest


@public
@dataclass(frozen=True)
class Marginal(Method):
    """Any row may take any other's value (Breiman 2001). Correlated features share the credit.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.Marginal().name
    'marginal'
    """

    name = "marginal"

    def _prepare(self, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers) -> Sampler:
        return Sampler(_permute_freely)


def _permute_freely(tree: ScoredTree) -> Perturbation:
    rows = np.arange(len(tree.rows), dtype=np.uint32)
    first = np.arange(len(tree.units) + 1, dtype=np.int64)
    one_cell = Cells(np.tile(rows, len(tree.units)), first * len(rows), first)
    return permute_within(tree, one_cell, left=np.ones(len(tree.units)))
