"""Signs that rows are not independent, though nobody said so.

They are sought in the residuals of a linear model. A flexible model would have learnt a cluster's own level from its
other rows, and so have hidden it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from cpi_engine import tuning
from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import RowStructure, Sample, excess_events, mid_ranks, row_structure
from cpi_engine.notes import Note, warning
from cpi_engine.text import listing

# These limit the work.
MAX_ROWS, MAX_PREDICTORS, MAX_SEARCHED, MAX_CLUSTER_COLUMNS = 20_000, 30, 200, 3
N_BLOCKS, N_CURVES = 20, 5
SIZES = "The loss and the importances do not, and may be too good."


@dataclass(frozen=True)
class Suspicion:
    """Rows may have this `structure`, and the model may so have seen relatives of the rows that it is scored on.

    The features `at_risk` are then judged by the direct test alone, with errors over the sets of rows.
    """

    structure: RowStructure
    at_risk: Bools
    note: Note


def suspicions_of(
    sample: Sample, names: Sequence[str], seed: int = 0, duplicates: Ints | None = None, kept_apart: bool = False
) -> list[Suspicion]:
    """List the signs of dependent rows. `duplicates` are no danger if they were `kept_apart` from the training rows."""
    # Copies would show every other sign as well.
    rows = np.arange(sample.n_rows) if duplicates is None else np.sort(np.unique(duplicates, return_index=True)[1])
    suspicions = list(_signs(sample, names, seed, rows[:MAX_ROWS]))
    if duplicates is None or kept_apart:
        return suspicions
    note = warning(
        "duplicate_rows",
        f"{sample.n_rows - len(rows)} rows are copies of others, so the model may have been fitted on copies of the "
        f"rows that it is scored on. The tests of need allow for that. {SIZES} Drop the copies, or pass a number of "
        "folds to explain, as in cv=5 (--cv 5), which keeps them together.",
    )
    return [*suspicions, Suspicion(row_structure(sample, seed, duplicates), np.ones(len(names), bool), note)]


def _signs(sample: Sample, names: Sequence[str], seed: int, rows: Ints) -> Iterator[Suspicion]:
    if len(rows) < 3 * tuning.MIN_SETS:
        return
    searched = range(min(len(sample.features), MAX_SEARCHED))
    ranks = np.nan_to_num([sample.columns.mid_ranks(feature)[rows] for feature in searched], nan=0)
    y = sample.y[0, rows]
    has_classes = sample.targets[0].classes is not None
    if sample.is_survival:  # the time itself follows the order in which patients were enrolled
        target = excess_events(sample.y[:, rows])
    else:
        target = (y == np.bincount(y.astype(int)).argmax()) * 1.0 if has_classes else mid_ranks(y)
    # A line through classes or ranks misses a curve in its own fit, which must not pass for a likeness of rows.
    fitted = target - _residuals(ranks, target)
    curves = np.cos(np.pi * np.arange(1, N_CURVES + 1)[:, None] * mid_ranks(fitted))
    residuals = _residuals(np.vstack([fitted, curves]), target)
    if residuals.std() < 1e-9:
        return
    residuals /= residuals.std()

    marking = [feature for feature in searched if _marks_clusters(sample, feature, rows, ranks, residuals)]
    companions = {feature: _n_constant_along(ranks, ranks[feature]) for feature in marking}
    covered = np.zeros(len(names), bool)
    for feature in sorted(marking, key=lambda feature: -companions[feature])[:MAX_CLUSTER_COLUMNS]:
        if not covered[feature]:
            suspicion = _of_clusters(sample, names, seed, feature, rows, companions[feature] > 0)
            covered |= suspicion.at_risk
            yield suspicion
    if any(companions.values()):
        return
    is_sorted_by_y = np.count_nonzero(np.diff(y)) < len(np.unique(y)) if has_classes else _is_sorted(y)
    is_sorted_by_column = any(np.ptp(column) and _is_sorted(column) for column in ranks)
    if not is_sorted_by_y and _follow_neighbours(residuals, is_sorted_by_column):
        at_risk = _alike(sample, rows[:-1], rows[1:])
        if at_risk.any():
            note = warning(
                "dependent_rows",
                "Neighbouring rows resemble each other, as in a time series or in a table sorted by patient. The "
                f"tests of need allow for that in {_named(names, at_risk)}. {SIZES} Pass their times as order= "
                "(--order) to explain, or their labels as clusters= (--clusters).",
            )
            yield Suspicion(row_structure(sample, seed, order=np.arange(sample.n_rows)), at_risk, note)


def _of_clusters(
    sample: Sample, names: Sequence[str], seed: int, feature: int, rows: Ints, is_clear: bool
) -> Suspicion:
    """Suspect the rows that share a value of the feature. That `is_clear` if they share other columns too."""
    sets, counts = sample.columns.distinct(feature)
    # A value that very many rows hold, such as 0, names no patient or place. Its rows stay independent.
    sets = np.where(counts[sets] > sample.n_rows / (tuning.MIN_SETS / 2), len(counts) + np.arange(len(sets)), sets)
    in_order = rows[np.argsort(sets[rows], kind="stable")]
    is_pair = np.diff(sets[in_order]) == 0
    at_risk = _alike(sample, in_order[:-1][is_pair], in_order[1:][is_pair])
    if is_clear:
        note = warning(
            "dependent_rows",
            f"Rows with the same {names[feature]!r} resemble each other, as those of one patient or place do. The "
            f"tests of need allow for that in {_named(names, at_risk)}. {SIZES} If the rows belong together, pass "
            "their labels as clusters= (--clusters) to explain.",
        )
    else:
        text = (
            f"Rows with the same {names[feature]!r} have a similar y. They count as one in the tests of need of "
            f"{_named(names, at_risk)}, which therefore find less."
        )
        note = Note("repeated_values", text)
    return Suspicion(row_structure(sample, seed, sets), at_risk, note)


def _alike(sample: Sample, rows: Ints, relatives: Ints) -> Bools:
    """Mark the features whose values in these pairs of rows go together."""
    least = max(tuning.MIN_LIKENESS, 3 / np.sqrt(len(rows)))
    alike = np.zeros(len(sample.features), bool)
    for feature in range(len(alike)):
        ranks = np.nan_to_num(sample.columns.mid_ranks(feature), nan=0)
        pairs = np.array([ranks[rows], ranks[relatives]])
        alike[feature] = np.mean((pairs[0] - pairs[1]) ** 2) < 2 * (1 - least) * pairs.var()
    return alike


def _named(names: Sequence[str], marked: Bools) -> str:
    return listing(name for name, is_marked in zip(names, marked, strict=True) if is_marked)


def _n_constant_along(ranks: Floats, marker: Floats) -> int:
    """Count the columns that are fixed wherever the marker is, and are no mere copies or bands of it."""
    _, first, sets, counts = np.unique(marker, return_index=True, return_inverse=True, return_counts=True)
    is_fixed = (ranks[:, first][:, sets] == ranks).all(axis=1)
    steps = np.diff(ranks[:, first])
    is_copy = (steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)
    # A column that is nearly constant can be fixed within small sets by chance.
    varies = ranks[:, counts[sets] > 1].std(axis=1) > 0.1
    return int((is_fixed & varies & ~is_copy).sum())


def signs_of_recognized_rows(sample: Sample, stand_ins: Sequence[tuple[int, int]]) -> Iterator[str]:
    """Warn if the stand-in in one of these pairs predicts its column only by telling which cluster a row is from."""
    for column, stand_in in stand_ins[:MAX_SEARCHED] if sample.n_rows >= 3 * tuning.MIN_SETS else ():
        # A square is a rough guide to its root, but that is no sign, since the other way round is smooth.
        is_curve = _has_sets(sample, column) and not _is_rough_guide(sample, column, stand_in)
        if not is_curve and _is_rough_guide(sample, stand_in, column):
            yield (
                f"{sample.names[stand_in]!r} may predict {sample.names[column]!r} only by telling which patient or "
                "place a row is from. If rows belong together so, pass their labels as clusters= (--clusters)."
            )
            return


def _is_rough_guide(sample: Sample, feature: int, target: int) -> bool:
    rows = np.arange(min(sample.n_rows, MAX_ROWS))
    ranks = np.nan_to_num([sample.columns.mid_ranks(column)[rows] for column in (target, feature)], nan=0)
    residuals = _residuals(ranks[1:], ranks[0])
    return bool(residuals.std() > 1e-9) and _marks_clusters(sample, feature, rows, ranks, residuals / residuals.std())


def _has_sets(sample: Sample, feature: int) -> bool:
    """Tell whether the feature has many values, which repeat."""
    return tuning.MIN_SETS <= len(sample.columns.distinct(feature)[1]) <= sample.n_rows / 1.5


def _residuals(ranks: Floats, y: Floats) -> Floats:
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    y = y - y.mean()
    strength = np.abs(centred @ y) / (np.linalg.norm(centred, axis=1) + 1e-12)
    chosen = centred[np.argsort(-strength)[: min(MAX_PREDICTORS, len(y) // 10)]]
    return y - np.linalg.lstsq(chosen @ chosen.T, chosen @ y, rcond=1e-9)[0] @ chosen


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _marks_clusters(sample: Sample, feature: int, rows: Ints, ranks: Floats, residuals: Floats) -> bool:
    """Tell whether the residuals agree among rows with one value of the feature, and that is not just its own effect.

    For a measured number, an effect would be smooth. A label can have any effect, so another column must be constant
    along with it.
    """
    if not _has_sets(sample, feature):
        return False
    kind = sample.columns.distinct(feature)[0]
    _, first, sets, counts = np.unique(kind[rows], return_index=True, return_inverse=True, return_counts=True)
    if np.count_nonzero(counts > 1) < tuning.MIN_SETS:
        return False
    means = np.bincount(sets, residuals) / counts
    within = ((residuals - means[sets]) ** 2).sum() / (len(sets) - len(counts)) + 1e-12
    curvature = np.diff(means, 2) ** 2
    chi_squares = np.minimum(curvature / (within * np.convolve(1 / counts, [1, 4, 1], "valid")), 9)
    # Overlapping differences have a variance of about 4 each, and the median of a χ² is 0.455.
    is_rough = chi_squares.mean() > 1 + (tuning.MIN_SIGN_Z + 0.5) * np.sqrt(4 / len(chi_squares))
    if not is_rough or np.median(curvature) / (6 * 0.455) < tuning.MIN_SIGN_SHARE:
        return False
    values = sample.columns.dense(feature)[rows[first]]
    is_label = sample.features[feature].is_categorical or bool((np.diff(values) == 1).mean() > 0.9)
    return not is_label or _n_constant_along(ranks, np.nan_to_num(sample.columns.mid_ranks(feature)[rows])) > 0


def _follow_neighbours(residuals: Floats, sorted_by_a_column: bool) -> bool:
    """Tell whether neighbours' residuals agree. In a table sorted by a column, slow changes may be its own effect."""
    n_rows = len(residuals)
    blocks = np.arange(n_rows) * N_BLOCKS // n_rows
    means = np.bincount(blocks, residuals) / np.bincount(blocks)
    if sorted_by_a_column:
        centres = np.bincount(blocks, np.arange(n_rows)) / np.bincount(blocks)
        residuals = residuals - np.interp(np.arange(n_rows), centres, means)
    elif (
        means.var() > tuning.MIN_SIGN_SHARE
        and chdtrc(N_BLOCKS - 1, means.var() * n_rows) < ndtr(-tuning.MIN_SIGN_Z) * 10
    ):
        return True
    correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    return bool(correlation > max(tuning.MIN_SIGN_Z / np.sqrt(n_rows), 3 * tuning.MIN_SIGN_SHARE))
