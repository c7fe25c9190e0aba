"""`influence` counts the decisions that are really made."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, model_selection

import cpi_engine as cpi


def loans(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["debt", "income"])
    return X, np.where(X["debt"] - 0.4 * X["income"] + rng.logistic(size=1500) > 3, "lost", "fine")


OLD, (X, Y) = loans(0), loans(1)
MODEL = linear_model.LogisticRegression().fit(*OLD)


def changed(decide):
    """Return the share of decisions that change when each row gets any other's debt."""
    rng = np.random.default_rng(0)
    return np.mean([decide(X) != decide(X.assign(debt=rng.permutation(X["debt"]))) for _ in range(30)])


def at_threshold(threshold):
    if not hasattr(model_selection, "FixedThresholdClassifier"):
        pytest.skip("It came with scikit-learn 1.5.")
    return model_selection.FixedThresholdClassifier(MODEL, threshold=threshold).fit(*OLD)


def test_a_cutoff_sets_the_influence_and_nothing_else():
    plain, result = (cpi.explain(MODEL, X, Y, rows="held_out", cutoff=cutoff) for cutoff in (None, 0.1))
    expected = changed(lambda rows: MODEL.predict_proba(rows)[:, 1] > 0.1)
    assert result.to_frame().loc["debt", "influence"] == pytest.approx(expected, rel=0.03)
    pd.testing.assert_frame_equal(*(each.to_frame().drop(columns="influence") for each in (plain, result)))
    assert "Decisions are for 'lost' above a probability of 0.1." in result.methods()


def test_a_loss_on_labels_follows_the_cutoff():
    with pytest.warns(UserWarning, match="no better than a constant"):
        result = cpi.explain(at_threshold(0.4), X, Y, rows="held_out", cutoff=0.1, loss="error_rate")
    assert result.info["model_loss"] == pytest.approx(np.mean((MODEL.predict_proba(X)[:, 1] > 0.1) != (Y == "lost")))


@pytest.mark.parametrize("scored", [{"rows": "held_out"}, {"cv": 3}])
def test_the_models_own_decisions_count_by_default(scored):
    result = cpi.explain(at_threshold(0.1), X, Y, **scored)
    pd.testing.assert_frame_equal(result.to_frame(), cpi.explain(MODEL, X, Y, cutoff=0.1, **scored).to_frame())
    assert result.info["own_decisions"] and result.info["loss"] == "brier" and not result.info["warnings"]


def test_decisions_among_three_classes_may_follow_any_rule():
    class Cautious(linear_model.LogisticRegression):
        def predict(self, X):
            return self.classes_[(self.predict_proba(X) * [1, 1, 9]).argmax(axis=1)]

    old, new = (np.where(table["income"] + np.sin(99 * table["debt"]) > 0.5, "early", y) for table, y in (OLD, (X, Y)))
    model = Cautious().fit(OLD[0], old)
    influence = cpi.explain(model, X, new, rows="held_out").to_frame().loc["debt", "influence"]
    assert influence == pytest.approx(changed(model.predict), rel=0.05)


@pytest.mark.parametrize(
    ("model", "y", "cutoff", "message"),
    [(MODEL, Y, 8, "between 0 and 1"), (lambda rows: rows["debt"], X["debt"] + X["income"], 0.1, "two classes")],
)
def test_a_cutoff_that_cannot_apply_is_refused(model, y, cutoff, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.explain(model, X, y, rows="held_out", cutoff=cutoff)


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize("loss", ["error_rate", "balanced_accuracy"])
def test_the_best_constant_ignores_the_cutoff(loss):
    plain, low = (cpi.explain(MODEL, X, Y, rows="held_out", cutoff=at, loss=loss).info for at in (None, 0.01))
    assert low["constant_loss"] == plain["constant_loss"]
