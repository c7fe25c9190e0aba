"""Rows that depend on each other, though nobody said so: the verdicts must hold all the same."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import cpi_engine as cpi
from cpi_engine import estimator
from cpi_engine.data import described_sample
from cpi_engine.verify import duplicate_sets, suspicions_of
from tests.benchmarks import designs


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index) | {
        name for family in result.families["members"] for name in family
    }


def sample_of(X, y):
    return described_sample(X, list(X), [cpi.Target()], y, None, True)


def with_copied_rows(oversampled):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 5)), columns=list("abcde"))
    y = (2 * X["a"] + X["b"] + rng.normal(size=600)).to_numpy()
    copied = np.repeat(np.flatnonzero(y > 3), 5) if oversampled else rng.choice(600, 120, replace=False)
    rows = rng.permutation(np.append(np.arange(600), copied))
    return X.iloc[rows].reset_index(drop=True), (y > 3 if oversampled else y)[rows]


@pytest.mark.parametrize("oversampled", [False, True])
@pytest.mark.parametrize("options", [{}, {"cv": KFold(3)}], ids=["out of bag", "splitter"])
def test_copies_that_the_model_has_seen_make_no_noise_needed(options, oversampled):
    X, y = with_copied_rows(oversampled)
    model = (RandomForestClassifier if oversampled else RandomForestRegressor)(20, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="rows are copies of others"):
        assert needed(cpi.explain(model, X, y, **options)) == {"a", "b"}


def test_a_number_of_folds_keeps_copies_together():
    fits = []

    class Recorded(RandomForestRegressor):
        def fit(self, X, y):
            fits.append(X.index)
            return super().fit(X, y)

    X, y = with_copied_rows(oversampled=False)
    result = cpi.explain(Recorded(10), X, y, cv=3)
    assert needed(result) == {"a", "b"} and result.info["notes"][0].startswith("120 rows are copies")
    assert result.info["n_clusters"] is None and not result.info["warnings"]
    assert len(fits) == 3 and not any(X["a"].drop(rows).isin(X["a"][rows]).any() for rows in fits)


@pytest.mark.parametrize("n_columns", [2, 5, 10, 14, 18])
@pytest.mark.parametrize("kind", ["independent", "dependent", "redundant", "sparse"])
def test_chance_repeats_are_no_copies(kind, n_columns):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(1000, n_columns)) + (kind != "independent") * rng.normal(size=(1000, 1))
    X = pd.DataFrame(latent > (2 if kind == "sparse" else 0)).astype(int)
    X = (pd.concat([X, 1 - X], axis=1, ignore_index=True) if kind == "redundant" else X).add_prefix("x")
    assert duplicate_sets(sample_of(X, 1.0 * (X["x0"] + rng.normal(size=1000) > 0.5))) is None


@pytest.mark.parametrize(("design", "shuffled"), [("clustered", False), ("clustered", True), ("drifting", False)])
def test_shared_noise_is_not_needed_where_nobody_declared_it(design, shuffled):
    X, y, *_ = getattr(designs, design)(720, 0)
    rows = np.random.default_rng(0).permutation(720) if shuffled else slice(None)
    X, y = X.iloc[rows], y[rows]
    with pytest.warns(UserWarning, match="allow for that in 'x2', 'x3', 'x4', 'x5'"):
        assert needed(cpi.explain(RandomForestRegressor(20, random_state=0).fit(X, y), X, y)) == {"x1", "x2"}


def test_a_measured_number_alone_is_not_proposed_as_a_cluster():
    X, y, *_ = designs.clustered(720, 0)
    rows = np.random.default_rng(0).permutation(720)
    X = X[["x1", "x3", "x6"]].iloc[rows]
    (suspicion,) = suspicions_of(sample_of(X, y[rows]), list(X))
    assert suspicion.note.level == "note" and "clusters=" not in suspicion.note.text
    assert suspicion.at_risk.tolist() == [False, True, False]


def test_a_selector_warns_of_the_rows_once(monkeypatch):
    monkeypatch.setattr(estimator, "_told", set())
    X, y, *_ = designs.drifting(300, 0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        RFE(cpi.ImportanceEstimator(Ridge(), cv=2), n_features_to_select=4).fit(X, y)
    assert sum("resemble each other" in str(each.message) for each in caught) == 1


def test_the_rows_of_a_very_common_value_are_no_cluster():
    """They would leave the tests a handful of independent sets, and so no power."""
    X, y, *_ = designs.clustered(720, 0)
    rows = np.random.default_rng(0).permutation(720)
    X = X[["x1", "x3", "x6"]].assign(x3=X["x3"].mask(X.index < 360, 0)).iloc[rows]
    (suspicion,) = suspicions_of(sample_of(X, y[rows]), list(X))
    assert np.bincount(suspicion.structure.clusters).max() == 12
