"""How each of LightGBM's objectives turns the sum of the trees into a prediction."""

from typing import Literal

AS_IT_IS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
RANKING = ("lambdarank", "rank_xendcg")
LOGARITHMIC = ("poisson", "gamma", "tweedie")
FOR_CLASSES = ("binary", "multiclass", "multiclassova")


def link_of(objective: str) -> Literal["identity", "exp", "logistic", "softmax"] | None:
    if objective in (*AS_IT_IS, *RANKING):
        return "identity"
    if objective in LOGARITHMIC:
        return "exp"
    if objective in ("binary", "multiclassova", "cross_entropy"):
        return "logistic"
    return "softmax" if objective == "multiclass" else None
