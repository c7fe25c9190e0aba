"""How each of LightGBM's objectives turns the sum of the trees into a prediction."""

from typing import Literal

AS_IT_IS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
RANKING = ("lambdarank", "rank_xendcg")
LOGARITHMIC = ("poisson", "gamma", "tweedie")
FOR_CLASSES = ("binary", "multiclass", "multiclassova")
# LightGBM's other names for the objectives above. A fitted model stores the main one.
MAIN_NAMES = {
    **dict.fromkeys(("regression_l2", "l2", "mean_squared_error", "mse", "rmse"), "regression"),
    **dict.fromkeys(("l2_root", "root_mean_squared_error"), "regression"),
    **dict.fromkeys(("l1", "mean_absolute_error", "mae"), "regression_l1"),
    **dict.fromkeys(("xendcg", "xe_ndcg", "xe_ndcg_mart", "xendcg_mart"), "rank_xendcg"),
    **dict.fromkeys(("multiclass_ova", "ova", "ovr"), "multiclassova"),
    "mean_absolute_percentage_error": "mape",
    "softmax": "multiclass",
    "xentropy": "cross_entropy",
}


def link_of(objective: str) -> Literal["identity", "exp", "logistic", "softmax"] | None:
    if objective in (*AS_IT_IS, *RANKING):
        return "identity"
    if objective in LOGARITHMIC:
        return "exp"
    if objective in ("binary", "multiclassova", "cross_entropy"):
        return "logistic"
    return "softmax" if objective == "multiclass" else None
