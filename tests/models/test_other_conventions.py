"""Models of libraries that keep scikit-learn's conventions only in part. Their own prediction is the oracle."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge

import cpi_engine as cpi
from tests.support import correlated

(OLD_X, OLD_Y), (X, Y) = correlated(200), correlated(200, 1)


class Plain:
    """It inherits nothing, and answers None until it is fitted."""

    inner = None

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y):
        self.inner = Ridge().fit(np.asarray(X), y)
        return self

    def predict(self, X):
        return self.inner and self.inner.predict(np.asarray(X))


def raising(self, *_):
    raise RuntimeError("That is for another task.")


ODDITIES = {
    "nothing": {},
    "probabilities that it cannot give": {"predict_proba": raising, "classes_": None},
    "properties that raise": dict.fromkeys(("classes_", "feature_names_in_", "n_features_in_"), property(raising)),
    "a dict of transformers": {"feature_names_in_": list(X), "transformers_": {"a": 1}, "categories_": 4},
    "a number of steps": {"steps": 100},
    "numbered names": {"feature_names_in_": [f"feature_{index:04}" for index in range(4)]},
    "the width of its own design": {"n_features_in_": 9},
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_model_whose_predict_works_is_explained(oddity):
    learned = {name: value for name, value in ODDITIES[oddity].items() if isinstance(value, list | dict | int)}

    def fit(self, X, y):
        vars(self).update(learned)
        return Plain.fit(self, X, y)

    kind = type(
        "Odd", (Plain,), {name: each for name, each in ODDITIES[oddity].items() if name not in learned} | {"fit": fit}
    )
    model = kind().fit(OLD_X, OLD_Y)
    result = cpi.explain(model, X, Y, rows="held_out", n_donors=2)
    assert result.info["model_loss"] == pytest.approx(np.mean((model.predict(X) - Y) ** 2))
    assert cpi.explain(kind(), X, Y, cv=2, n_donors=2).to_frame()["verdict"]["a"] == "needed"


def test_the_estimators_take_a_model_without_tags():
    assert list(cpi.Selector(Plain(), cv=2).fit_transform(X, Y)) == ["a", "c"]
    assert list(X.columns[cpi.ImportanceEstimator(Plain(), cv=2).fit(X, Y).feature_importances_ > 0.1]) == ["a", "c"]


def test_a_loss_for_classes_reads_whole_numbers_as_labels():
    class Decider(BaseEstimator):
        def fit(self, X, y): ...

        def predict(self, X):
            return 1 * (X["a"].to_numpy() > 0)

    result = cpi.explain(Decider(), X, 1 * (Y > 0), rows="held_out", loss="error_rate")
    assert result.info["model_loss"] == pytest.approx(np.mean((X["a"] > 0) != (Y > 0)))


def test_each_refusal_shows_the_line_to_write():
    class Cox:
        def predict_hazard(self, X): ...

    class ByGroup(LogisticRegression):
        def predict_proba(self, X, group): ...

    for model, line in (
        (Cox(), "model.predict_hazard, X"),
        (ByGroup().fit(X, Y > 0), "lambda rows"),
        (3, "lambda rows"),
    ):
        with pytest.raises(cpi.CPIError, match=line):
            cpi.explain(model, X, Y > 0, rows="held_out")


@pytest.mark.parametrize(("other_level", "loss"), [(0.9, "pinball"), (0.1, "squared_error")])
def test_a_vote_or_a_stack_is_a_quantile_only_if_it_aims_at_one(other_level, loss):
    parts = [(name, QuantileRegressor(quantile=level, alpha=0)) for name, level in (("a", 0.9), ("b", other_level))]
    stack = StackingRegressor(parts, parts[0][1] if loss == "pinball" else Ridge(), cv=2)
    for model in (VotingRegressor(parts), stack):
        assert cpi.explain(model.fit(OLD_X, OLD_Y), X, Y, rows="held_out", features="a").info["loss"] == loss


def test_a_softmax_over_labels_that_occur_together_is_refused():
    labels = pd.DataFrame({"one": 1 * (X["a"] > 0), "other": 1 * (X["c"] > 0)})

    def softmax(rows):
        scores = np.exp(rows[["a", "c"]].to_numpy())
        return scores / scores.sum(axis=1, keepdims=True)

    with pytest.raises(cpi.DataMismatchError, match="do not exclude each other"):
        cpi.explain(softmax, X, labels, rows="held_out")


def test_the_times_of_survival_in_x_draw_the_warning_of_y():
    y = pd.DataFrame({"week": np.exp(-Y), "event": np.arange(200) % 5 > 0})
    with pytest.warns(UserWarning, match="'week' is y itself"):
        cpi.explain(lambda rows: rows["a"], X.assign(week=y["week"]), y, rows="held_out")
