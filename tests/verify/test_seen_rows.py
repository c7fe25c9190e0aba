"""Training rows make noise look important. Proof of them is refused, and a suspicion gets verdicts that hold."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cpi_engine as cpi


def rows(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=["a", "b", "n1", "n2", "n3"])
    return X, 2 * X["a"] + X["b"] + rng.normal(size=n_rows)


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index)


def test_rows_that_the_leaves_give_back_are_refused():
    X, y = rows(0)
    with pytest.raises(cpi.DataMismatchError, match=r"training rows.*cv=5"):
        cpi.explain(ensemble.RandomForestRegressor(10, random_state=0).fit(X, y), X, y, rows="held_out")


@pytest.mark.parametrize("leaf", [1, 2])
def test_a_model_without_a_record_is_suspected_from_its_peaks(leaf):
    X, y = rows(1)
    forest = ensemble.ExtraTreesRegressor(20, min_samples_leaf=leaf, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="fitted on these held-out rows"):
        assert needed(cpi.explain(lambda table: forest.predict(table), X, y, rows="held_out")) == {"a", "b"}


@pytest.mark.parametrize("model", [ensemble.ExtraTreesRegressor(10, random_state=0), svm.SVR(C=30)])
def test_new_rows_are_not_suspected(model):
    model.fit(*rows(1))
    assert not cpi.explain(lambda table: model.predict(table), *rows(2), rows="held_out").info["warnings"]


@pytest.mark.parametrize("wrapper", ["pipeline", "stack"])
def test_a_frozen_part_makes_no_noise_needed(wrapper):
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    X, y = rows(3)
    forest = frozen(ensemble.RandomForestRegressor(15, random_state=0).fit(X.to_numpy(), y))
    parts = [("forest", forest), ("line", linear_model.Ridge())]
    model = {
        "pipeline": make_pipeline(StandardScaler(with_mean=False, with_std=False), ensemble.VotingRegressor(parts)),
        "stack": ensemble.StackingRegressor(parts, cv=2),
    }[wrapper]
    with pytest.warns(UserWarning, match="frozen"):
        result = cpi.explain(model, X.to_numpy(), y, cv=3)
    assert needed(result) == {"x0", "x1"}
