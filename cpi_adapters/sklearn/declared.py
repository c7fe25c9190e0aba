"""What the estimators of scikit-learn and its relatives were fitted to predict."""

from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from


def objective_of(model: Any) -> cpi.Objective | None:
    if descends_from(model, "sksurv", "SurvivalAnalysisMixin"):
        score = _score_of(model)
        return cpi.Objective(targets=(cpi.Target(score=score),) if score else ())
    if levels := _levels_of(model):
        return cpi.Objective(targets=tuple(cpi.Target(quantile=level) for level in levels))
    if descends_from(model, "sklearn", "TweedieRegressor"):
        has_log_link = model.link == "log" or (model.link == "auto" and model.power > 0)
        return cpi.Objective(link="exp" if has_log_link else "identity", tweedie_power=model.power)
    is_histogram = descends_from(model, "sklearn", "HistGradientBoostingRegressor")
    if descends_from(model, "sklearn", "PoissonRegressor", "GammaRegressor") or (
        is_histogram and model.loss in ("poisson", "gamma")
    ):
        return cpi.Objective(link="exp")
    return None


def _levels_of(model: Any) -> list[float]:
    if descends_from(model, "sklearn", "QuantileRegressor"):
        return [model.quantile]
    if descends_from(model, "sklearn", "GradientBoostingRegressor") and model.loss == "quantile":
        return [model.alpha]
    if descends_from(model, "sklearn", "HistGradientBoostingRegressor") and model.loss == "quantile":
        return [model.quantile]
    if descends_from(model, "quantile_forest", "BaseForestQuantileRegressor"):
        return [] if isinstance(levels := model.default_quantiles, str | None) else np.ravel(levels).tolist()
    return []


def _score_of(model: Any) -> Any:
    """Say what a survival model's `predict` returns, or None if it gives curves."""
    loss = getattr(model, "loss", None)
    if (
        descends_from(model, "sksurv", "IPCRidge")
        or getattr(model, "rank_ratio", 1) < 1
        or loss in ("squared", "ipcwls")
    ):
        return "time"
    lacks_curves = getattr(model, "low_memory", False) or not getattr(model, "fit_baseline_model", True)
    return "risk" if lacks_curves or not hasattr(model, "predict_survival_function") else None
