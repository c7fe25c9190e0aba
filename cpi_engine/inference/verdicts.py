"""The four words that `explain` has for a feature."""

import numpy as np
import pandas as pd

from cpi_engine.inference.corrections import holm

VERDICTS = {
    "needed": "no prediction that we could build from the other features does as well.",
    "replaceable": "the model's accuracy rests on it, but the other features can stand in. Drop one at a time.",
    "used": "it moves predictions, but was not shown to add to the others. More rows may show that it does.",
    "unused": "it never moved a prediction.",
}
# A feature is replaceable only if the others can make up for this share of what the model loses without it.
LEAST_REPLACED = 0.75


def verdicts(table: pd.DataFrame, alpha: float) -> pd.Series:
    """Give each line of `Estimates` the first word that holds. Where there is no test, only `unused` can be said."""
    is_relied_on = holm(table["p_relied_on"].to_numpy()) < alpha
    holds = {
        "unused": ~table["moves"],
        "needed": table["p_adjusted"] < alpha,
        "replaceable": is_relied_on & (table["share_left"] <= 1 - LEAST_REPLACED),
        "used": table["p_adjusted"].notna(),
    }
    words = np.select(list(holds.values()), list(holds), "")
    return pd.Series([word or None for word in words.tolist()], table.index, object, "verdict")
