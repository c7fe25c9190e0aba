"""How each of XGBoost's objectives turns the sum of the trees into a prediction."""

from typing import Literal

import numpy as np

SQUARED, BINARY, RAW_LOGIT, QUANTILE = "reg:squarederror", "binary:logistic", "binary:logitraw", "reg:quantileerror"
AS_IT_IS = (SQUARED, "reg:pseudohubererror", "reg:absoluteerror", QUANTILE, "reg:squaredlogerror")
RANKING = ("rank:pairwise", "rank:ndcg", "rank:map")
LOGARITHMIC = ("count:poisson", "reg:gamma", "reg:tweedie")
LOGISTIC = (BINARY, "reg:logistic")
SOFTMAX = ("multi:softprob", "multi:softmax")
MIN_SHARE = np.float32(1e-6)

Link = Literal["identity", "exp", "logistic", "softmax"]


def link_of(objective: str) -> Link | None:
    if objective in (*AS_IT_IS, *RANKING):
        return "identity"
    if objective in LOGARITHMIC:
        return "exp"
    if objective in (*LOGISTIC, RAW_LOGIT):
        return "logistic"
    return "softmax" if objective in SOFTMAX else None


def base_margin(objective: str, base_score: np.ndarray, version: tuple[int, ...]) -> np.ndarray:
    """The raw scores before any tree. The stored `base_score` is on the scale of the objective's prediction."""
    if objective in LOGARITHMIC:
        return np.log(np.maximum(base_score, np.finfo(float).tiny))
    if objective not in LOGISTIC:
        return base_score
    share = base_score.astype(np.float32)  # the rounding shows beside a dominant class
    if version >= (3, 2):
        share = np.clip(share, MIN_SHARE, 1 - MIN_SHARE)
    return -np.log(1 / share - 1, dtype=np.float64)


def has_two_classes(objective: str, wrapper: str | None) -> bool:
    """Whether each raw score stands for two classes. `wrapper` is "classifier", "regressor" or None."""
    if objective in SOFTMAX or wrapper == "regressor":
        return False
    return wrapper == "classifier" or objective.startswith("binary:")
