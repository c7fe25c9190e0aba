"""The four words that `explain` has for a feature."""

import numpy as np
import pandas as pd

from cpi_engine import tuning
from cpi_engine.inference.level import holm

VERDICTS = {
    "needed": "no prediction that we could build from the other features does as well.",
    "replaceable": "the model's accuracy rests on it, but the other features can stand in. Drop one at a time.",
    "used": "it moves predictions, but was not shown to add to the others. More rows may show that it does.",
    "unused": "it never moved a prediction.",
}


def verdicts(table: pd.DataFrame, advantage: float, alpha: float) -> pd.Series:
    """Give each line of `Estimates` the first word that holds."""
    # A model that recognizes relatives of the rows seems to rely on any feature that they share.
    is_relied_on = (holm(table["p_relied_on"].to_numpy()) < alpha) & ~table["is_at_risk"]
    is_replaced = (table["left"] <= (1 - tuning.MIN_REPLACED) * table["reliance"]) & (
        table["left_high"] <= tuning.MAX_LEFT * advantage
    )
    holds = {
        "unused": ~table["moves"],
        "needed": table["p_adjusted"] < alpha,
        "replaceable": is_relied_on & is_replaced & ~table["missed"],
    }
    return pd.Series(np.select(list(holds.values()), list(holds), "used").tolist(), table.index, object, "verdict")
