"""statsmodels' fits are asked, and fitted again, as statsmodels defines them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import KFold

import cpi_engine as cpi
from tests.support import correlated

sm = pytest.importorskip("statsmodels.api")
X, Y = correlated(300)
RNG = np.random.default_rng(0)
TABLE = X.assign(y=Y, size=np.exp(Y / 3), word=np.where(Y > 0, "yes", "no"), trials=RNG.integers(1, 30, 300))
TABLE["good"] = RNG.binomial(TABLE["trials"], expit(Y))
WEIGHT, EXPOSURE = np.where(X["d"] > 0, 50, 1), np.exp(X["d"].to_numpy())
CLAIMS = RNG.poisson(EXPOSURE * np.exp(1 + X["a"] / 2) * RNG.gamma(2, 0.5, 300))


def loss_of(fit, X, y, **keywords):
    keywords = keywords if "cv" in keywords else keywords | {"rows": "held_out"}
    return cpi.explain(fit, X, y, n_donors=2, features="a", **keywords).info["model_loss"]


def ordered_model():
    return pytest.importorskip("statsmodels.miscmodels.ordinal_model").OrderedModel


@pytest.mark.parametrize("kind", [ordered_model, lambda: sm.MNLogit])
def test_the_columns_of_probabilities_follow_the_categories_of_y(kind):
    grade = pd.cut(Y, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"])
    fit = kind()(grade, X).fit(method="bfgs", disp=0)
    errors = np.asarray(fit.predict(X)) - np.eye(3)[grade.cat.codes]
    assert loss_of(fit, X, grade.astype(str)) == pytest.approx((errors**2).sum(axis=1).mean())


def test_a_formula_takes_a_category_in_any_order_of_its_levels():
    fit = sm.OLS.from_formula("y ~ a + word", TABLE).fit()
    given = TABLE.astype({"word": pd.CategoricalDtype(["yes", "no"])})
    assert loss_of(fit, given, Y) == pytest.approx(np.mean(fit.resid**2))


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize("kind", ["Poisson", "NegativeBinomialP", "GeneralizedPoisson"])
def test_a_count_takes_the_exposure_of_the_new_rows(kind):
    table = sm.add_constant(X)
    fit = getattr(sm, kind)(CLAIMS[:200], table[:200], exposure=EXPOSURE[:200]).fit(disp=0, maxiter=200)
    expected = EXPOSURE[200:] * np.exp(table[200:] @ fit.params.iloc[:5])
    ours = loss_of(fit, table[200:], CLAIMS[200:], exposure=EXPOSURE[200:])
    assert ours == pytest.approx(np.mean((CLAIMS[200:] - expected) ** 2))


def test_an_offset_that_is_no_plain_shift_is_refused():
    from statsmodels.discrete.truncated_model import TruncatedLFPoisson

    seen = CLAIMS > 0
    truncated = TruncatedLFPoisson(CLAIMS[seen], X[seen], exposure=EXPOSURE[seen]).fit(disp=0)
    ordinal = ordered_model()(np.digitize(Y, [-1, 1]), X, offset=X["d"].to_numpy()).fit(method="bfgs", disp=0)
    for fit in (truncated, ordinal):
        with pytest.raises(cpi.UnsupportedModelError, match="lambda rows: fit"):
            loss_of(fit, X, CLAIMS, exposure=EXPOSURE)


LOOKALIKES = {
    "weights": (lambda: sm.WLS.from_formula("y ~ a + c", TABLE, weights=WEIGHT).fit(), "y"),
    "frequencies": (lambda: sm.GLM.from_formula("y ~ a + c", TABLE, freq_weights=WEIGHT).fit(), "y"),
    "a logarithm": (lambda: sm.OLS.from_formula("np.log(size) ~ a + c", TABLE).fit(), "size"),
    "a constraint": (lambda: sm.GLM.from_formula("y ~ a + c", TABLE).fit_constrained("a = c"), "y"),
    "a penalty": (lambda: sm.Logit(Y > 0, X).fit_regularized(alpha=20, disp=0), "word"),
    "trials": (
        lambda: sm.GLM.from_formula("good + I(trials - good) ~ a", TABLE, family=sm.families.Binomial()).fit(),
        "good",
    ),
    "another kind": (lambda: sm.RLM.from_formula("y ~ a + c", TABLE).fit(), "y"),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_fit_that_a_plain_copy_would_not_repeat_is_refused(name):
    fit, y = LOOKALIKES[name]
    with pytest.raises(cpi.UnsupportedModelError, match="FunctionEstimator"):
        loss_of(fit(), TABLE, TABLE[y], cv=2)


def test_the_ways_on_give_the_copies_of_a_weighted_fit_of_a_logarithm():
    def fit(X, y, sample_weight):
        return sm.WLS.from_formula("np.log(size) ~ a + c", X.assign(size=np.exp(y)), weights=sample_weight).fit()

    logarithms, keywords = np.log(TABLE["size"]), {"cv": KFold(2), "sample_weight": WEIGHT}
    original = sm.WLS.from_formula("np.log(size) ~ a + c", TABLE, weights=WEIGHT).fit()
    by_function = loss_of(cpi.FunctionEstimator(fit), X, logarithms, **keywords)
    assert loss_of(original, X, logarithms, **keywords) == pytest.approx(by_function)


def test_a_binomial_fit_of_words_is_copied_as_one_of_numbers():
    fits = [
        sm.GLM.from_formula(f"{y} ~ a + c", TABLE, family=sm.families.Binomial()).fit()
        for y in ("word", "I(1 * (y > 0))")
    ]
    assert loss_of(fits[0], X, TABLE["word"], cv=KFold(2)) == pytest.approx(
        loss_of(fits[1], X, 1 * (Y > 0), cv=KFold(2))
    )
