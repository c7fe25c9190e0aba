"""The last step of `explain`: from each unit's evidence to its line of the table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.inference.corrections import holm
from cpi_engine.inference.evidence import Baseline, Evidence
from cpi_engine.inference.gain import gain_test
from cpi_engine.inference.sizes import importance_error, n_behind_error
from cpi_engine.inference.standard_errors import inference_table, p_above_zero
from cpi_engine.inference.verdicts import verdicts


class Estimates(NamedTuple):
    """Holds one unit's numbers. The defaults are those of a unit that moves nothing.

    `p_relied_on` tests the marginal rise in the default loss, and `share_left` is the part of that rise which is left
    given the other features.
    """

    importance: float = 0.0
    importance_error: float = 0.0
    marginal: float = 0.0
    influence: float = 0.0
    moves: bool = False
    gain: float = 0.0
    p_value: float = 1.0
    p_relied_on: float = 1.0
    share_left: float = np.nan


def estimate(baseline: Baseline, evidence: Evidence) -> Estimates:
    if not evidence.moves:
        return Estimates()
    sizes = Estimates(
        importance=baseline.mean(evidence.rise),
        importance_error=importance_error(baseline, evidence),
        marginal=evidence.marginal,
        influence=evidence.influence,
        moves=True,
    )
    if not baseline.responses:
        return sizes
    reliance = baseline.mean(evidence.default_marginal_rise)
    reliance_error = baseline.standard_error(evidence.default_marginal_rise)
    return sizes._replace(
        **gain_test(baseline, evidence)._asdict(),
        p_relied_on=float(p_above_zero(reliance, reliance_error, baseline.n_independent)),
        share_left=baseline.mean(evidence.default_rise) / reliance if reliance else np.nan,
    )


def table_of(baseline: Baseline, estimates: dict[str, Estimates], alpha: float) -> pd.DataFrame:
    """Add the intervals, the correction over all units, and the verdicts."""
    table = pd.DataFrame(estimates.values(), pd.Index(estimates, name="feature"))
    if not baseline.responses:
        table[["gain", "p_value"]] = np.nan
    interval = inference_table(table["importance"], (table["importance_error"], n_behind_error(baseline)), alpha)
    table = table.join(interval[["ci_low", "ci_high"]]).assign(p_adjusted=holm(table["p_value"].to_numpy()))
    return table.assign(verdict=verdicts(table, alpha))
