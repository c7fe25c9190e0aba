"""The whole test of need against a slow, obvious twin, which spells out every term and constant."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import cpi_engine as cpi
from cpi_engine import inference
from cpi_engine.nuisances import residuals as clearing
from tests.support import evidence_of, seeds


def slow_error(rows, r, s):
    """The standard error of Σ w·r·s, and its degrees of freedom."""
    weight = rows.weight * rows.curvature
    dispersion = rows.dispersion or np.sum(weight * rows.curvature * r**2) / np.sum(weight * (1 - rows.leverage))
    of_model = dispersion * np.sum(rows.weight * weight * s**2)
    sets = rows.groupings[0] if rows.groupings else np.arange(len(r))
    leverage = rows.leverage
    if rows.groupings:
        set_means = (np.bincount(sets, weight * s) / np.bincount(sets, weight))[sets]
        between = np.sum(weight * set_means**2) / np.sum(weight * s**2)
        leverage = (1 - between) * rows.leverage + between * rows.set_leverage[0]
    left = weight * (r - s * np.sum(weight * r * s) / np.sum(weight * s**2))
    products = left * s / (1 - weight * s**2 / np.sum(weight * s**2)) / np.sqrt(1 - leverage)
    products -= rows.weight * products.sum() / rows.weight.sum()
    n_sets = 1 / np.sum((np.bincount(sets, rows.weight) / rows.weight.sum()) ** 2)
    sandwich = np.sum(np.bincount(sets, products) ** 2) * (n_sets / (n_sets - 1) if rows.groupings else 1)
    variance = max(sandwich, of_model)
    if rows.block_size == 3:
        effects = [np.sum(np.bincount(sets, side - side.mean()) ** 2) / side.var() / len(side) for side in (s, left)]
        correlations = (np.maximum(effects, 1) - 1) / 2
        variance = max(variance, of_model * (1 + 2 * correlations.prod()))
        variance *= 1 + min(2 * (variance / of_model - 1) / 3, 1)
    return np.sqrt(variance), n_sets * (1 - leverage.mean()) - 1


def slow_direct(rows, final, linear, n_columns):
    (r, s), weight = final, rows.weight * rows.curvature
    of_y, of_direction = linear - final
    of_y = of_y - of_direction * np.sum(weight * r * s) / np.sum(weight * linear[1] ** 2)
    bound = np.sqrt(np.sum(weight * of_y**2) * np.sum(weight * of_direction**2))
    allowance = min(25 / np.sqrt(len(r)), 0.25) * max(np.sum(weight * of_y * of_direction), bound / 2)
    error, freedom = slow_error(rows, r, s)
    z = max(np.sum(weight * r * s) - allowance, 0) / error
    return stats.f.sf(z**2 / n_columns, n_columns, freedom)


def slow_gain(rows, final, of_y, slope, noise, nonlinear_share, held_out):
    (r, s), weight = final, rows.weight * rows.curvature
    covariance = np.sum(weight * (r * s - noise))
    of_direction = np.sum(weight * s**2) * nonlinear_share / (1 - nonlinear_share)
    allowance = min(25 / np.sqrt(len(r)), 0.25) * np.sqrt(np.sum(weight * of_y**2) * of_direction) / 2
    margin = 0.25 * slope * np.sum(weight * s**2)
    error, freedom = slow_error(rows, r, s)
    z_scores = (covariance - allowance - margin) / error, covariance / error / (1 if held_out else np.sqrt(2))
    return stats.t.sf(min(z_scores), freedom)


@given(seeds)
@settings(max_examples=200)
def test_both_statistics_are_their_twins(seed):
    rng = np.random.default_rng(seed)
    n_rows = 10_800 if seed % 10 == 0 else 90
    s, noise, learned = rng.normal(size=(3, n_rows))
    final = np.array([rng.uniform(-3, 8) / np.sqrt(n_rows) * s + noise * (1 + rng.integers(2) * abs(s)), s])
    linear = final + rng.uniform(-0.3, 0.8, (2, 1)) * (learned + rng.normal(size=(2, n_rows)))
    rows = inference.TestedRows(
        weight=rng.uniform(0.5, 1.5, n_rows),
        curvature=rng.uniform(0.5, 1.5, n_rows),
        leverage=rng.uniform(0, 0.2, n_rows),
        query_leverage=np.zeros(n_rows),
        set_leverage=[rng.uniform(0.2, 0.6, n_rows)] * (seed % 2),
        groupings=[np.arange(n_rows) // 3] * (seed % 2),
        block_size=3 if seed % 4 == 1 else np.inf,
        dispersion=1.0 if seed % 3 == 0 else None,
    )
    n_columns, own = int(rng.integers(1, 4)), inference.OwnPart(rng.uniform(0, 2), rng.uniform(0, 0.01, n_rows))
    residuals, others = inference.Residuals(rows, final, linear, n_columns), (rng.random(), rng.random() < 0.5)
    assert inference.direct_test(residuals) == pytest.approx(slow_direct(rows, final, linear, n_columns), rel=1e-6)
    assert inference.gain_test(residuals, own, *others) == pytest.approx(
        slow_gain(rows, final, linear[0] - final[0], *own, *others), rel=1e-6
    )


def table(seed):
    """b follows a in a line, and d follows c in a curve. All but e matter. Nothing lies far out."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1.7, 1.7, size=(400, 5)), columns=list("abcde"))
    X["b"] += X["a"]
    X["d"] += X["c"] ** 2
    X["kind"] = rng.integers(2, size=400)
    return X, X["a"] + 0.2 * X["b"] + np.cos(2 * X["c"]) + 0.2 * X["d"] + 0.3 * X["kind"] + rng.uniform(-1.5, 1.5, 400)


def standardized(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


class Twin:
    """Fits every regression anew. Only the learner's predictions are the engine's, as a function `learned`."""

    def __init__(self, X, y, feature, is_class, learned):
        columns = np.column_stack([np.ones(len(X)), standardized(X.to_numpy())])
        self.others, self.learned = np.delete(columns, 1 + X.columns.get_loc(feature), axis=1), learned
        self.weight, self.working = np.ones(len(X)), y
        if is_class:

            def objective(coefficients):
                scores = self.others @ coefficients
                return (
                    np.sum(np.logaddexp(0, scores) - y * scores)
                    + (1 + 6**2 / 400) * np.log1p(coefficients[1:] ** 2).sum()
                )

            scores = self.others @ minimize(objective, np.zeros(self.others.shape[1])).x
            variance = expit(scores) * expit(-scores)
            self.weight = np.maximum(variance, 0.1 * variance.mean())
            self.working = scores + (y - expit(scores)) / self.weight
        leverage = (np.linalg.qr(columns * np.sqrt(self.weight)[:, None])[0] ** 2).sum(axis=1)
        self.rows = inference.TestedRows(np.ones(len(X)), self.weight, leverage, 0, [], [], np.inf, None)

    def left(self, target, *predictors):
        columns, root = np.column_stack([self.others, *predictors]), np.sqrt(self.weight)
        return target - columns @ np.linalg.lstsq(columns * root[:, None], target * root, rcond=1e-7)[0]

    def slope(self, y, x):
        return np.sum(self.weight * x * y) / np.sum(self.weight * x * x)

    def slope_on(self, predicted):
        return self.slope(self.working, predicted - np.average(predicted, weights=self.weight))

    def direct(self, direction, own_part):
        of_y = self.learned(self.working)
        direction = direction * np.sign(np.sum(self.weight * self.left(direction) * self.left(self.working, of_y)))
        both = of_y, self.learned(direction)
        final = np.array([self.left(side, *both) for side in (self.working, direction)])
        linear = np.array([self.left(side) for side in (self.working, direction)])
        is_taken = np.sum(self.weight * own_part * final[1]) > 0.02 * abs(np.sum(self.weight * final[0] * final[1]))
        return slow_direct(self.rows, final, linear, 1) if is_taken else 1.0

    def gain(self, predicted, halves, nonlinear_share, held_out):
        of_y, donor_mean = self.learned(self.working), halves.mean(axis=0)
        final = np.array([self.left(self.working, of_y, donor_mean), self.left(predicted - donor_mean, of_y)])
        noise = self.slope(self.left(self.working, of_y), self.left(donor_mean, of_y)) * np.diff(halves, axis=0)[0] ** 2
        learned = self.left(self.working) - self.left(self.working, of_y)
        return slow_gain(self.rows, final, learned, self.slope_on(predicted), noise / 4, nonlinear_share, held_out)


@pytest.mark.parametrize("outcome", ["number", "two targets", "two classes", "three classes"])
@pytest.mark.parametrize("scored", ["oob", "held_out"])
def test_the_p_value_of_a_whole_call_is_the_twins(scored, outcome, monkeypatch):
    def with_target(X, y):
        several = np.column_stack([y, 100 * (y + X["e"] + np.cos(np.arange(400) ** 2))])
        options = {"two targets": several, "two classes": 1 * (y > 0.3), "three classes": np.digitize(y, [-0.5, 1])}
        return X, np.asarray(options.get(outcome, y))

    def learner(design, target, *_):
        """Stand in for the learner by a fixed fit, which the twin can repeat: a parabola in c."""
        return SimpleNamespace(predicted=lambda _: fit_of_parabola(X["c"].to_numpy()[design.rows], target))

    def fit_of_parabola(c, target):
        return np.polyval(np.polyfit(c, target, 2), c)

    kind = RandomForestClassifier if "classes" in outcome else RandomForestRegressor
    model = kind(40, min_samples_leaf=3, random_state=0).fit(*with_target(*table(0)))
    X, y = with_target(*table(int(scored == "held_out")))
    monkeypatch.setattr(clearing, "Learner", learner)
    monkeypatch.setattr("cpi_engine.tuning.PROMISING", np.inf)
    monkeypatch.setattr("cpi_engine.engine.whole_model.need.DECISIVE", 0)
    found = cpi.explain(model, X, y, rows=scored).to_frame()["p_value"]

    baseline, by_feature = evidence_of(model, X, y, rows=scored)
    responses = y.T if y.ndim == 2 else [y] if outcome != "three classes" else [1 * (y == each) for each in range(3)]
    decided_by = set()
    for feature in ("a", "b", "d", "kind"):
        evidence, ranks = by_feature[feature], (X[feature].rank().to_numpy() - 0.5) / 400
        directions = [(standardized(X[feature].to_numpy()), 1.0)]
        if feature != "kind":
            directions = [(directions[0][0], 0.5), (ranks, 0.35), (np.abs(ranks - 0.5), 0.15)]
        p_values = []
        for response, predicted, halves in zip(responses, baseline.predicted_by_row, evidence.half_means, strict=True):
            twin = Twin(X, response, feature, "classes" in outcome, lambda side: fit_of_parabola(X["c"], side))
            own_part = twin.slope_on(predicted) * (predicted - halves.mean(axis=0))
            p_values += [(twin.direct(each, own_part) / (0.65 * share), "direct") for each, share in directions]
            p_values += [(twin.gain(predicted, halves, evidence.nonlinear_share, scored == "held_out") / 0.35, "gain")]
        p_value, test = min(p_values)
        expected = min(p_value * len(responses) / (1 - 0.6 * evidence.r_squared**2) / 0.95, 1)
        assert np.log(found[feature]) == pytest.approx(np.log(expected), rel=1e-3, abs=1e-3)
        decided_by.add(test)
    assert "direct" in decided_by and by_feature["d"].nonlinear_share > 0.1
