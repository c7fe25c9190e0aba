"""A keyword that is declared once reaches every call that it is for."""

import inspect
import pickle
import re

import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

import cpi_engine as cpi
from cpi_engine.keywords import KEYWORDS
from tests.support import correlated, grow

X, Y = correlated(150)


def keywords(call):
    return {name for name, each in inspect.signature(call).parameters.items() if each.kind is each.KEYWORD_ONLY}


@pytest.mark.parametrize("call", [cpi.explain, cpi.importance])
def test_the_docstring_describes_each_keyword(call):
    assert keywords(call) <= set(re.findall(r"^(\w+)\n    \S", inspect.getdoc(call), re.M))


def test_the_calls_that_build_on_others_take_all_their_keywords():
    assert keywords(cpi.compare) == keywords(cpi.explain) | keywords(cpi.importance) == set(KEYWORDS)
    assert keywords(cpi.report) > keywords(cpi.compare)
    assert set(cpi.Selector(Ridge()).get_params(deep=False)) == keywords(cpi.select) - {"sample_weight"} | {"estimator"}


@pytest.mark.parametrize(
    "call",
    [
        lambda **given: cpi.explain(Ridge(), X, Y, **given),
        lambda **given: cpi.select(Ridge(), X, Y, **given),
        lambda **given: cpi.compare({"a": Ridge(), "b": Ridge()}, X, Y, **given),
        lambda **given: cpi.Selector(Ridge(), **given),
        lambda **given: cpi.ImportanceEstimator(Ridge(), **given),
    ],
)
def test_a_misspelt_keyword_is_refused_with_the_right_one(call):
    with pytest.raises(cpi.CPIError, match="Did you mean 'n_donors'"):
        call(n_donor=4)


def test_a_keyword_of_another_call_is_refused():
    with pytest.raises(cpi.CPIError, match="'scale'"):
        cpi.explain(Ridge(), X, Y, cv=2, scale=True)


def test_the_selector_passes_its_keywords_on():
    selector = cpi.Selector(LogisticRegression(), cv=2, cutoff=0.3, n_donors=2, score_model=Ridge())
    info = clone(selector).fit(X[["a", "d"]], Y > 0).selection_.info
    assert (info["cutoff"], info["n_donors"], info["score_model"]) == (0.3, 2, "Ridge()")


def test_a_forest_goes_through_explain_with_a_keyword_that_only_that_takes():
    forest = grow("sklearn", X, Y, 10, 3)
    assert isinstance(cpi.ImportanceEstimator(forest, random_state=1).fit(X, Y).importance_, cpi.Importance)
    assert cpi.ImportanceEstimator(forest, n_donors=2).fit(X, Y).importance_.info["n_donors"] == 2


def test_an_estimator_that_was_pickled_without_a_keyword_gets_its_default():
    selector = cpi.Selector(Ridge(), cv=3)
    del selector.n_donors
    parameters = pickle.loads(pickle.dumps(selector)).get_params()
    assert (parameters["cv"], parameters["n_donors"]) == (3, None)
