"""Cells of rows for which the other features predict the same distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.data import Sample, Unit, row_structure
from cpi_engine.errors import CPIError
from cpi_engine.kernels.matching import labelled_cells, neighbourhoods
from cpi_engine.keywords import require_regressor
from cpi_engine.parallel.workers import Workers
from cpi_engine.pickles import public
from cpi_engine.sampling.method import Method, Perturbation, Sampler, ScoredTree
from cpi_engine.sampling.permutation import permute_within
from cpi_engine.schema import Forest, split_counts
from cpi_engine.score_models import Design, ScoreModels, describe_regressor, score_of

# With fewer rows, cells of the full size would be too wide to hold the other features fixed.
AMPLE_ROWS = 800


@public
@dataclass(frozen=True)
class Matched(Method):
    """Rows trade values where the other features predict the same mean and spread for them.

    Cells keep their size however many rows there are and however deep the trees, so nothing collapses.

    Parameters
    ----------
    cell_size
        About how many of a tree's scored rows share a cell. A sample of under 800 rows gets smaller cells, and a
        feature that the others do not predict gets one cell of all rows.
    score_model
        A scikit-learn regressor to predict each feature from the others, in place of the built-in linear
        models and boosted trees. Copies of it are fitted on numbers without missing values.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn.linear_model import RidgeCV
    >>> linear_only = cpi.Matched(score_model=RidgeCV())
    """

    cell_size: int = 8
    score_model: Any = None
    name = "matched"

    def __post_init__(self) -> None:
        if not (isinstance(self.cell_size, Integral) and self.cell_size >= 2):
            raise CPIError(f"cell_size must be a whole number from 2, not {self.cell_size!r}.")
        require_regressor(self.score_model)

    @property
    def _is_conditional(self) -> bool:
        return True

    def _settings(self) -> dict[str, Any]:
        return {"cell_size": int(self.cell_size), "score_model": describe_regressor(self.score_model)}

    def _prepare(self, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers) -> Sampler:
        n_splits = split_counts(forest)
        unweighted = replace(sample, weight=np.ones(sample.n_rows))  # weights never change the cells
        design = Design(unweighted, row_structure(sample), np.argsort(-n_splits, kind="stable"))
        used = [at for at, unit in enumerate(units) if np.take(n_splits, unit.features).any()]
        size = max(self.cell_size * min(sample.n_rows / AMPLE_ROWS, 1) ** 0.5, 2)
        size /= 1 if sample.held_out else _out_of_bag_share(forest)
        match = partial(_match, ScoreModels(design, self.score_model), float(size))
        labels = np.empty((len(used), sample.n_rows), np.uint32)
        r_squared = [np.nan] * len(units)
        for slot, matched in enumerate(workers.map(match, [units[at] for at in used], "score models")):
            labels[slot], r_squared[used[slot]] = matched
        note = f"Features were conditioned on only the {len(design.features)} that the forest splits on most."
        return Sampler(
            partial(_permute, labels, np.array(used)),
            given=[design.features] * len(units),
            diagnostics={"r_squared": r_squared},
            notes=[note] if len(design.features) < len(sample.features) else [],
        )


def _out_of_bag_share(forest: Forest) -> float:
    """Return the share of all rows that the average tree left out."""
    return 1 - float(np.mean([np.mean(np.asarray(tree.in_bag) > 0) for tree in forest.trees]))


def _match(models: ScoreModels, size: float, unit: Unit) -> tuple[Ints, float]:
    """Return each row's neighbourhood, and how well the other features predict the unit."""
    design = models.design
    score = score_of(models, unit.features)
    coordinates = score.coordinates(len(design.rows))
    labels = np.zeros(len(design.rows), np.uint32)
    if len(coordinates):
        labels[design.rows] = neighbourhoods(coordinates, float(min(size, len(labels))))
    return labels, score.r_squared


def _permute(labels: Ints, units: Ints, tree: ScoredTree) -> Perturbation:
    cells = labelled_cells(labels, np.searchsorted(units, tree.units), tree.rows)
    return permute_within(tree, cells, own_donor=False)
