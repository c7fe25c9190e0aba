"""For the whole model: a few replacement values for every row, each named by a row that holds it."""

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit, design_effect, has_outside_copies
from cpi_engine.kernels.donors import space_donors
from cpi_engine.kernels.matching import neighbourhoods
from cpi_engine.sampling.shifts import Shifted, shift_of
from cpi_engine.score_models import Score, ScoreModels, column_dependence, score_of

MIN_CELL_ROWS = 3  # a row, and a donor for each half of its draws


class Neighbourhoods:
    """Rows are grouped into cells, and within each cell into sets. A row's donors are in its cell's other sets."""

    def __init__(self, shuffled: Ints, cells: Ints | None = None, sets: Ints | None = None) -> None:
        """Sort the rows into their cells and sets. `cells` and `sets` follow the `shuffled` rows.

        By default there is one cell, and each row is its own set.
        """
        cells = np.zeros(len(shuffled), np.uint32) if cells is None else cells
        order = np.argsort(_narrowed(cells), kind="stable") if sets is None else np.lexsort((sets, cells))
        self.rows = shuffled[order].astype(np.uint32)
        self.place = np.empty(len(order), np.uint32)
        self.place[self.rows] = np.arange(len(order))
        new_cell = np.diff(cells[order], prepend=-1) != 0
        self.cell_starts = np.append(np.flatnonzero(new_cell), len(order))
        self.cell_at = (new_cell.cumsum() - 1).astype(np.min_scalar_type(len(self.cell_starts)))
        self.set_starts = None
        if sets is not None:
            self.set_starts = np.append(np.flatnonzero(new_cell | (np.diff(sets[order], prepend=-1) != 0)), len(order))

    def donors(self, rows: Ints, n_donors: int) -> Ints:
        """Return donors of shape (n_rows, n_donors), evenly spaced among the others in each row's cell.

        So the first and the second half of the draws have different donors, and without sets each draw is a
        permutation.
        """
        place = self.place.take(rows).astype(np.int64)
        cell = self.cell_at.take(place)
        start, end = self.cell_starts.take(cell), self.cell_starts[1:].take(cell)
        first: Ints = place
        last: Ints = place + 1
        if self.set_starts is not None:
            first, last = _bounds(self.set_starts, place)
            alone = last - first == end - start
            first, last = np.where(alone, place, first), np.where(alone, place + 1, last)
        donors = np.empty((len(rows), n_donors), np.uint32)
        space_donors(self.rows, start, end, first, last, donors)
        return donors


def _narrowed(labels: Ints) -> Ints:
    """Cast labels to the smallest type, which NumPy sorts fastest."""
    return labels.astype(np.min_scalar_type(labels.max()))


def _by_stratum(values: Floats, n_strata: int) -> Ints:
    """Order the shuffled rows by equal strata of their values, and leave them shuffled within each.

    In the values' own order, evenly spaced donors would lie too far from their row on average.
    """
    strata = np.empty(len(values), np.int64)
    strata[np.argsort(values)] = np.arange(len(values)) * n_strata // len(values)
    return np.argsort(_narrowed(strata), kind="stable")


def _within_queries(queries: Ints, coordinates: Floats, size: int) -> Ints:
    """Cut each query into cells of at least `size` rows, as far as it has them, along the first coordinate."""
    if not len(coordinates):
        return queries
    order = np.lexsort((coordinates[0], queries))
    n_rows = np.bincount(queries)
    n_cells = np.maximum(n_rows // size, 1)
    place = np.argsort(order) - (n_rows.cumsum() - n_rows)[queries]
    return (n_cells.cumsum() - n_cells)[queries] + place * n_cells[queries] // n_rows[queries]


def _bounds(starts: Ints, places: Ints) -> tuple[Ints, Ints]:
    index = np.searchsorted(starts, places, side="right")
    return starts[index - 1], starts[index]


class ConditionalDonors:
    """These donors give each row values of a unit that are plausible given the other features.

    With a ranking's `queries`, they come from the row's own. `own_share` is then, by row, 1 over the size of its cell.
    """

    def __init__(self, models: ScoreModels, unit: Unit, n_donors: int, queries: Ints | None = None) -> None:
        design = models.design
        self.is_copy = has_outside_copies(models.design.copies, unit.features)
        score = Score([], 1.0, 0.0) if self.is_copy else score_of(models, unit.features)
        self.n_donors = n_donors
        self.r_squared = score.r_squared
        self.nonlinear_share = score.nonlinear_share
        self.dependence = column_dependence(models, unit.features[0], score) if len(unit.features) == 1 else None
        # Rows of one cluster may all hold one value, so they are no donors for each other.
        effects = [
            max((design_effect(column.values, [sets]) for column in score.columns), default=1)
            for sets in design.groupings
        ]
        sets = design.groupings[np.argmax(effects)] if effects else None
        self.draws: Ints | None = None
        first_columns = {column.feature: column for column in reversed(score.columns)}
        self.shifts = {
            feature: shift for feature, column in first_columns.items() if (shift := shift_of(design, column))
        }
        self.own_share: Floats | None = None
        if queries is not None:
            # A shift removes a cell's width. Without one, cells must be narrow.
            n_rows = n_donors + 1 if len(self.shifts) == len(unit.features) else MIN_CELL_ROWS
            cells = _within_queries(queries[design.rows], score.coordinates(len(design.rows)), n_rows)
            self.neighbourhoods = Neighbourhoods(design.rows, cells)
            self.own_share = 1 / np.bincount(cells)[cells][design.index_of_row]
        elif sets is None and len(score.columns) == 1 and score.columns[0].has_like_residuals:
            # Any row's residual will do. One from each stratum leaves far less to chance, which counts in a long tail.
            fit = score.columns[0].value_fit
            assert fit is not None
            self.neighbourhoods = Neighbourhoods(design.rows[_by_stratum(fit.values - fit.mean, n_donors)])
            self.draws = np.r_[0:n_donors:2, 1:n_donors:2]  # so that each half spans them too
        else:
            size = max(n_donors + 1, tuning.SETS_PER_NEIGHBOURHOOD * max(effects, default=0))
            cells = neighbourhoods(score.coordinates(len(design.rows)), float(min(size, len(design.rows))))
            self.neighbourhoods = Neighbourhoods(design.rows, cells, sets)

    def donors(self, rows: Ints) -> tuple[Ints, dict[int, Shifted]]:
        """Return the donors, and by shifted feature the values that take their place. All are rows by draws."""
        if self.is_copy:  # given its copy, a row can have only its own value
            return np.repeat(rows.astype(np.uint32)[:, None], self.n_donors, axis=1), {}
        donors = self.neighbourhoods.donors(rows, self.n_donors)
        if self.draws is not None:
            donors = donors.take(self.draws, axis=1)
        return donors, {feature: shift.apply(rows, donors) for feature, shift in self.shifts.items()}
