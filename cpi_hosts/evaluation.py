"""What the evaluator computes, and logs to an MLflow run."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from mlflow.models.evaluation import artifacts

import cpi_engine as cpi

ARTIFACTS = {
    "explanation.json": artifacts.JsonEvaluationArtifact,
    "importance.json": artifacts.JsonEvaluationArtifact,
    "importance.png": artifacts.ImageEvaluationArtifact,
    "report.html": artifacts.TextEvaluationArtifact,
}
MIN_ROWS = 20  # the ratio of a smaller level is mostly chance


def evaluate(
    *,
    model: Any,
    model_type: str | None,
    dataset: Any,
    run_id: str,
    evaluator_config: Mapping[str, Any],
    model_id: str | None = None,
    **_: Any,
) -> Any:
    if model is None or not dataset.has_targets:
        raise cpi.CPIError('The evaluator "cpi" asks a model about changed rows. Pass both the model and targets=.')
    X = dataset.features_data
    y = pd.Series(dataset.labels_data, getattr(X, "index", None), name=dataset.targets_name)
    # MLflow wraps a plain function in an object of its own.
    inner = cpi.open_model(model if isinstance(model, mlflow.pyfunc.PyFuncModel) else lambda rows: model.predict(rows))
    keywords = dict(evaluator_config)
    if keywords.get("cv") is None:
        keywords.setdefault("rows", "held_out")
    if model_type == "classifier" and not hasattr(inner.model, "predict_proba") and _gives_labels(model, X):
        keywords.setdefault("loss", "error_rate")

    with TemporaryDirectory() as name:
        folder = Path(name)
        cpi.report(inner, X, y, folder / "report.html", **keywords)  # first, since it checks all the keywords
        result = cpi.explain(inner, X, y, **_taken_by(cpi.explain, keywords))
        result.save(folder / "explanation.json")
        result.to_frame().reset_index().to_json(
            folder / "importance.json", orient="split", index=False, double_precision=15
        )
        result.plot(ax=Figure()).figure.savefig(folder / "importance.png", dpi=150)
        metrics = _metrics(result)
        # A ratio of the class that nobody wants could pass a gate that should fail.
        if keywords.get("protected") is not None and keywords.get("favourable") is not None:
            metrics |= _ratios(cpi.proxies(inner, X, y=y, **_taken_by(cpi.proxies, keywords)))
        mlflow.log_artifacts(name, run_id=run_id)
    if model_id is None:  # otherwise MLflow logs them itself, with that model
        mlflow.log_metrics(metrics, run_id=run_id)
    logged = {f"cpi_{file.replace('.', '_')}": kind(mlflow.get_artifact_uri(file)) for file, kind in ARTIFACTS.items()}
    return mlflow.models.EvaluationResult(metrics, logged)


def _gives_labels(model: Any, X: Any) -> bool:
    return np.asarray(model.predict(X[:5])).dtype.kind != "f"


def _taken_by(call: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name in inspect.signature(call).parameters}


def _metrics(result: cpi.Explanation) -> dict[str, float]:
    """No metric is named after a feature, since MLflow allows few characters there."""
    verdicts = result.to_frame()["verdict"]
    metrics = {f"cpi_n_{word}": float((verdicts == word).sum()) for word in ("needed", "replaceable", "used", "unused")}
    is_leak = float(result.info["possible_leak"] is not None)
    metrics["cpi_n_families"] = len(result.families)
    metrics |= {"cpi_possible_leak": is_leak, "cpi_n_warnings": len(result.info["warnings"]) + is_leak}
    if result.info["loss_removed"] is not None:
        metrics["cpi_loss_removed"] = result.info["loss_removed"]
    return metrics if result.shares.empty else metrics | {"cpi_largest_share": float(result.shares["share"].max())}


def _ratios(found: cpi.Proxies) -> dict[str, float]:
    """Hold each column's lowest rate against its highest, whatever the reference.

    A metric is left out if some column has no two levels to compare, so that a gate on it fails.
    """
    rates = found.outcomes["rate"].where(found.outcomes["rows"] >= MIN_ROWS).groupby(level="column")
    ratios = (rates.min() / rates.max()).where(rates.count() > 1)
    is_crossed = ~ratios.index.isin(found.predictability.index)
    by_name = {"cpi_lowest_ratio": ratios[~is_crossed], "cpi_lowest_crossed_ratio": ratios[is_crossed]}
    return {name: float(some.min()) for name, some in by_name.items() if len(some) and some.notna().all()}
