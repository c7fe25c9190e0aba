"""scikit-learn's scorers and metrics as the loss of `explain`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import cpi_engine as cpi
from tests.support import correlated

X, Y = correlated(300)
TWO, THREE = (Y > 0) * 1, pd.qcut(Y, 3, labels=["low", "mid", "high"]).astype(str)


def explained(y, loss, **options):
    model = (Ridge() if y is Y else LogisticRegression()).fit(X[:100], y[:100])
    return model, cpi.explain(model, X[100:], y[100:], rows="held_out", loss=loss, features=["a", "d"], **options)


@pytest.mark.parametrize(
    ("y", "loss", "scorer"),
    [
        (Y, "r2", "r2"),
        (Y, metrics.r2_score, "r2"),
        (Y, metrics.median_absolute_error, "neg_median_absolute_error"),
        (
            Y,
            metrics.make_scorer(metrics.max_error, greater_is_better=False),
            metrics.make_scorer(metrics.max_error, greater_is_better=False),
        ),
        (TWO, metrics.make_scorer(metrics.f1_score), "f1"),
        (TWO, metrics.f1_score, "f1"),
        (TWO, metrics.average_precision_score, "average_precision"),
        (TWO, lambda y, share: -np.mean((y - share) ** 2), "neg_brier_score"),
        (THREE, metrics.log_loss, "neg_log_loss"),
        (THREE, lambda y, labels: np.mean(y == labels), "accuracy"),
        (THREE, "roc_auc_ovr", "roc_auc_ovr"),
    ],
)
def test_the_models_loss_is_the_negated_score_and_larger_is_more_important(y, loss, scorer):
    model, result = explained(y, loss, n_donors=2)
    assert result.info["model_loss"] == pytest.approx(-metrics.get_scorer(scorer)(model, X[100:], y[100:]))
    a, d = (result.to_frame().loc[name] for name in "ad")
    assert a["ci_low"] < a["importance"] < a["ci_high"] and a["marginal"] > a["importance"] > 3 * abs(d["importance"])
    assert result.per_row is None and result.info["constant_loss"] > result.info["model_loss"]


@pytest.mark.parametrize(
    ("y", "metric", "ours"),
    [
        (Y, metrics.mean_squared_error, "neg_mean_squared_error"),
        (TWO, metrics.roc_auc_score, "auc"),
        (THREE, metrics.accuracy_score, "accuracy"),
    ],
)
def test_a_metric_agrees_with_the_same_loss_by_row(y, metric, ours):
    weight = 1 + np.arange(200) % 2
    resampled, exact = (explained(y, loss, sample_weight=weight)[1].to_frame() for loss in (metric, ours))
    columns = ["importance", "marginal", "gain"]
    pd.testing.assert_frame_equal(resampled[columns], exact[columns])
    widths = [(table["ci_high"] - table["ci_low"])["a"] for table in (resampled, exact)]
    assert widths[0] == pytest.approx(widths[1], rel=0.5)


def test_a_function_with_a_loss_per_row_stays_one():
    own, ours = (explained(Y, loss)[1] for loss in (lambda y, prediction: abs(y - prediction), "absolute_error"))
    pd.testing.assert_frame_equal(own.per_row, ours.per_row)
    assert explained(THREE, lambda y, shares: abs(shares[:, 0] - (y == "high")))[1].per_row is not None


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [
        (THREE, "f1", "f1 failed"),
        (Y, "f1", "f1 failed"),
        (Y, "brier", "regression loss"),
        (Y, lambda y, p: 1.0, "make_scorer"),
    ],
)
def test_a_loss_that_does_not_suit_is_refused(y, loss, message):
    with pytest.raises(cpi.CPIError, match=message):
        explained(y, loss)


@pytest.mark.parametrize("loss", [metrics.make_scorer(metrics.f1_score), metrics.f1_score, "f1_macro"])
def test_importance_sends_scorers_to_explain(classification, loss):
    with pytest.raises(cpi.CPIError, match="explain"):
        cpi.importance(*classification, loss=loss)
