"""The four words that `explain` has for a feature."""

import numpy as np
import pandas as pd

VERDICTS = {
    "needed": "no prediction that we could build from the other features does as well.",
    "replaceable": "the model's accuracy rests on it, but the other features can stand in. Drop one at a time.",
    "used": "it moves predictions, but was not shown to add to the others. More rows may show that it does.",
    "unused": "it never moved a prediction.",
}
# A feature is replaceable only if the others can make up for this share of what the model loses without it.
LEAST_REPLACED = 0.75


def verdicts(
    gain_p: pd.Series, reliance_p: pd.Series, share_left: pd.Series, moves: pd.Series, alpha: float
) -> pd.Series:
    """Both p-values are adjusted. Reliance is the marginal rise in squared error, and `share_left` the part of it that
    is left given the others. Where there is no test, only `unused` can be said."""
    holds = {
        "unused": ~moves,
        "needed": gain_p < alpha,
        "replaceable": (reliance_p < alpha) & (share_left <= 1 - LEAST_REPLACED),
        "used": gain_p.notna(),
    }
    first_that_holds = np.select(list(holds.values()), list(holds), "")
    return pd.Series([word or None for word in first_that_holds.tolist()], gain_p.index, object, "verdict")
