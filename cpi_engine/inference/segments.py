"""A unit's importance in each segment of the rows, and a test of whether it differs between them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Levels
from cpi_engine.inference.evidence import Baseline, Evidence
from cpi_engine.inference.level import holm
from cpi_engine.inference.standard_errors import variance_over_rows

SEGMENT_COLUMNS = ["segment", "feature", "importance", "ci_low", "ci_high", "p_differs"]
MIN_INDEPENDENT = 1.5


class BySegment(NamedTuple):
    """Holds the `importance` and its standard `error` by segment, and the p-value that it is the same in all."""

    importance: Floats
    error: Floats
    p_value: float


class Segments:
    """Compares the segments that have scored rows."""

    def __init__(self, baseline: Baseline, levels: Levels) -> None:
        self.baseline = baseline
        weight = baseline.row_weight
        present = np.flatnonzero(np.bincount(levels.codes, weight))
        self.labels = [levels.labels[code] for code in present]
        self.codes: Ints = np.searchsorted(present, levels.codes).clip(max=len(present) - 1)
        self.shares = np.bincount(self.codes, weight) / weight.sum()
        groupings = baseline.structure.groupings
        inside, outside = np.array(
            [
                [_n_independent(weight * is_part, groupings) for is_part in (self.codes == code, self.codes != code)]
                for code in range(len(present))
            ]
        ).T
        # The segments' own means use up as many sets of rows, unless the sets run through them.
        self.freedom = baseline.n_independent * (1 - self.shares @ (1 / inside))
        # A segment's own spread is known only as well as its rows tell it, and a single row does not.
        self.own_freedom, self.gap_freedom = (
            np.where(count >= MIN_INDEPENDENT, np.minimum(count - 1, self.freedom), np.nan)
            for count in (inside, np.minimum(inside, outside))
        )

    @property
    def uses_default_loss(self) -> bool:
        """Tell whether the user's loss has no value for a part of the rows, so that the default one takes its place."""
        return not self.baseline.loss.is_mean and self.baseline.default_loss.is_mean

    @property
    def can_be_tested(self) -> bool:
        return bool(self.freedom >= 1 and np.isfinite(self.gap_freedom).any())

    def of(self, evidence: Evidence) -> BySegment:
        """Hold each segment against the rest, with Bonferroni's correction.

        A few rows make most of a rise, so a segment without any has a small mean and a small spread at once. Each
        variance is therefore at least that which the spread of all rows gives.
        """
        baseline, shares = self.baseline, self.shares
        rise = evidence.default_rise if self.uses_default_loss else evidence.rise
        means = np.bincount(self.codes, baseline.row_weight * rise) / baseline.row_weight.sum() / shares
        if self.freedom < 1:
            return BySegment(means, np.full(len(means), np.nan), np.nan)
        left = (rise - means[self.codes]) * np.sqrt(baseline.n_independent / self.freedom)
        pooled = baseline.standard_error(left) ** 2
        of_means, of_gaps = np.empty((2, len(means)))
        for code, share in enumerate(shares):
            is_inside = self.codes == code
            of_means[code] = max(baseline.standard_error(left * is_inside / share) ** 2, pooled / share)
            rest = max(1 - share, 1e-12)
            contrast = np.where(is_inside, 1 / share, -1 / rest)
            of_gaps[code] = max(baseline.standard_error(left * contrast) ** 2, pooled / (share * rest))
        # All segments take their new values from the same rows.
        errors = np.sqrt(of_means + (not self.uses_default_loss) * baseline.standard_error(evidence.rise_as_donor) ** 2)
        if not self.can_be_tested:
            return BySegment(means, errors, np.nan)
        z = np.abs(means - shares @ means) / (1 - shares) / np.sqrt(of_gaps + 1e-300)
        p_values = 2 * stdtr(self.gap_freedom, -z)[np.isfinite(self.gap_freedom)]
        n_tests = len(p_values) if len(means) > 2 else 1
        return BySegment(means, errors, min(n_tests * float(p_values.min()), 1))

    def table(self, names: pd.Index, found: Mapping[str, BySegment], alpha: float) -> pd.DataFrame:
        """Give each segment and unit a line. A unit that was not `found` moves nothing."""
        nothing = BySegment(
            np.zeros(len(self.labels)), np.zeros(len(self.labels)), 1.0 if self.can_be_tested else np.nan
        )
        importance, errors, p_values = map(np.array, zip(*(found.get(name, nothing) for name in names), strict=True))
        margins = stdtrit(self.own_freedom, 1 - alpha / 2) * errors
        columns = [
            pd.Series(self.labels, dtype=object).repeat(len(names)).infer_objects().to_numpy(),
            np.tile(names, len(self.labels)),
            *(values.T.ravel() for values in (importance, importance - margins, importance + margins)),
            np.tile(holm(p_values), len(self.labels)),
        ]
        return pd.DataFrame(dict(zip(SEGMENT_COLUMNS, columns, strict=True)))


def _n_independent(weight: Floats, groupings: Sequence[Ints]) -> float:
    return variance_over_rows([], weight, True, groupings)[1] if weight.any() else 0.0
