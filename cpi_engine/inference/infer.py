"""The last step of `explain`: from each unit's evidence to its line of the table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine import tuning
from cpi_engine.inference.evidence import Baseline, Evidence
from cpi_engine.inference.level import family_share, holm, p_alone
from cpi_engine.inference.sizes import importance_error, n_independent_in_error
from cpi_engine.inference.standard_errors import inference_table, p_above_zero

VERDICTS = {
    "needed": "no prediction that we could build from the other features does as well.",
    "replaceable": "the model's accuracy rests on it, but the other features can stand in. Drop one at a time.",
    "used": "it moves predictions, but was not shown to add to the others. More rows may show that it does.",
    "unused": "it never moved a prediction.",
}


class Need(NamedTuple):
    """Holds what the tests found. `p_adds` is the direct test's, whether or not the model takes from the unit."""

    gain: float = 0.0
    p_need: float = 1.0
    p_adds: float = 1.0
    is_at_risk: bool = False


class Estimates(NamedTuple):
    """Holds one unit's numbers. The defaults are those of a unit that moves nothing.

    `p_need` is the test of need at its full level, of which the unit's families get the `family_share`. The last four
    are in the default loss: the marginal rise and its test, and the rise that is `left` given the others.
    """

    importance: float = 0.0
    importance_error: float = 0.0
    marginal: float = 0.0
    influence: float = 0.0
    moves: bool = False
    gain: float = 0.0
    p_need: float = 1.0
    p_adds: float = 1.0
    is_at_risk: bool = False
    family_share: float = tuning.MAX_FAMILY_SHARE
    reliance: float = 0.0
    p_relied_on: float = 1.0
    left: float = 0.0
    left_error: float = 0.0

    @property
    def p_value(self) -> float:
        """Return the p-value of the unit alone."""
        return p_alone(self.p_need, self.family_share)


def estimate(baseline: Baseline, need: Need, evidence: Evidence | None) -> Estimates:
    """Sum up one unit. There is no `evidence` if it moves no prediction."""
    if evidence is None:
        return Estimates(**need._asdict())
    reliance = baseline.mean(evidence.default_marginal_rise)
    reliance_error = baseline.standard_error(evidence.default_marginal_rise)
    return Estimates(
        importance=baseline.mean(evidence.rise),
        importance_error=importance_error(baseline, evidence),
        marginal=evidence.marginal,
        influence=evidence.influence,
        moves=True,
        **need._asdict(),
        family_share=family_share(evidence.r_squared),
        reliance=reliance,
        p_relied_on=float(p_above_zero(reliance, reliance_error, baseline.n_independent)),
        left=baseline.mean(evidence.default_rise),
        left_error=baseline.standard_error(evidence.default_rise),
    )


def table_of(baseline: Baseline, estimates: dict[str, Estimates], alpha: float) -> pd.DataFrame:
    """Add the intervals, the correction over all units, and the verdicts.

    A unit is `missed` if it adds to the others, but not in a way that the model makes use of.
    """
    table = pd.DataFrame(estimates.values(), pd.Index(estimates, name="feature"))
    interval = inference_table(
        table["importance"], (table["importance_error"], n_independent_in_error(baseline)), alpha
    )
    table[["ci_low", "ci_high"]] = interval[["ci_low", "ci_high"]]
    table["left_high"] = inference_table(table["left"], (table["left_error"], baseline.n_independent), alpha)["ci_high"]
    table["p_value"] = [of_unit.p_value for of_unit in estimates.values()]
    table["p_adjusted"] = holm(table["p_value"].to_numpy())
    # Where the two tests only just fall on either side of alpha, the model has missed nothing.
    is_not_taken = (table["p_value"] > alpha) & (table["p_need"] > tuning.CLEARLY_LARGER * table["p_adds"])
    table["missed"] = (holm(table["p_adds"].to_numpy()) < alpha) & is_not_taken
    return table.assign(verdict=verdicts(table, _advantage(baseline), alpha))


def _advantage(baseline: Baseline) -> float:
    """Return how far the model's default loss lies below that of the best constant."""
    sample, loss = baseline.sample, baseline.default_loss
    losses = loss.of_rows(sample, baseline.rows, baseline.predictions[:, None])[:, 0]
    return loss.of_best_constant(sample, baseline.rows) - baseline.mean(baseline.by_row(losses))


def verdicts(table: pd.DataFrame, advantage: float, alpha: float) -> pd.Series:
    """Give each line of `Estimates` the first word that holds."""
    # A model that recognizes relatives of the rows seems to rely on any feature that they share.
    is_relied_on = (holm(table["p_relied_on"].to_numpy()) < alpha) & ~table["is_at_risk"]
    is_replaced = (table["left"] <= (1 - tuning.MIN_REPLACED) * table["reliance"]) & (
        table["left_high"] <= tuning.MAX_UNREPLACED * advantage
    )
    holds = {
        "unused": ~table["moves"],
        "needed": table["p_adjusted"] < alpha,
        "replaceable": is_relied_on & is_replaced & ~table["missed"],
    }
    return pd.Series(np.select(list(holds.values()), list(holds), "used").tolist(), table.index, object, "verdict")
