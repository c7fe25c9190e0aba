"""The gain test against a slow, obvious twin, which spells out every term and constant."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from cpi_engine.inference.gain import gain_test, least_squares_of
from cpi_engine.score_models import OtherFeatures
from tests.support import evidence_of


def rival(y, parts, weight, folds):
    """Each row's residual, and the coefficient of the first part, from a fit on the other folds."""
    prior, columns = np.array([0, 1, 1, 0]), np.column_stack([np.ones(len(y)), *parts])
    root_weight = np.sqrt(weight / weight[weight > 0].mean())
    # One made-up row for each part pulls its coefficient toward the prior, with an SD of a half.
    pull = np.eye(4)[1:] * np.std((y - columns @ prior)[weight > 0]) / 0.5
    residuals, coefficients = np.empty((2, len(y)))
    for fold in folds:
        left = np.vstack([columns[fold.train] * root_weight[fold.train, None], pull])
        right = np.append(y[fold.train] * root_weight[fold.train], pull @ prior)
        fitted = np.linalg.lstsq(left, right, rcond=None)[0]
        residuals[fold.test], coefficients[fold.test] = y[fold.test] - columns[fold.test] @ fitted, fitted[1]
    return residuals, coefficients


def slow_gains(baseline, evidence, response, half_means):
    models, members = baseline.score_models, evidence.unit.features
    rows = models.design.rows
    # The score models must get the very same floats, since rounding can change their choices.
    sign = np.sign(response.y[rows[0]] - response.y.mean())
    y = sign * (response.y[rows] - response.y[rows[0]])
    y = y - y.mean()
    weight, (early, late) = baseline.row_weight[rows], sign * half_means[:, rows]
    scored, donor_mean = weight > 0, (early + late) / 2
    part = sign * baseline.by_row(response.predicted(baseline.predictions))[rows] - donor_mean
    margin = min(0.25 + 0.1 * evidence.r_squared + 1.5 * evidence.nonlinear_share, 1)
    centred = np.where(scored, donor_mean - donor_mean[scored].mean(), 0)
    others = OtherFeatures(models, members)
    missed = others.linear(np.where(scored, y - y[scored].mean() - centred, 0)).values
    for y_model in (others.linear(y).values, others.predict(y).values):
        residuals, coefficients = rival(y, [centred, missed, y_model], weight, models.design.folds)
        donor_noise = 2 * margin * coefficients * (early - late) ** 2 / 4
        gain = residuals**2 - (residuals - margin * part) ** 2 - donor_noise
        if np.average(gain, weights=weight) <= 0:
            break
    return np.array([gain, gain + (margin * part) ** 2])[:, np.argsort(rows)]


def slow_p_values(baseline, evidence):
    """The gain, and the p-values with the margin and without."""
    pairs = zip(baseline.responses, evidence.half_means, strict=True)
    gains = sum(response.scale * slow_gains(baseline, evidence, response, halves) for response, halves in pairs)
    share = baseline.row_weight / baseline.row_weight.sum()
    means = gains @ share
    errors = np.sqrt((gains - means[:, None]) ** 2 @ share**2) * [1, 1 if baseline.sample.held_out else np.sqrt(2)]
    return means[0], stats.t.sf(means / errors, 1 / (share @ share) - 1)


def rows(seed):
    """b follows a in a line, and d follows c in a curve. All four matter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(300, 5)), columns=list("abcde"))
    X["b"] += X["a"]
    X["d"] += X["c"] ** 2
    return X, X["a"] + 0.5 * X["b"] + np.sin(2 * X["c"]) + 0.4 * X["d"] + 0.5 * rng.normal(size=300)


@pytest.mark.parametrize("outcome", ["number", "weighted", "two targets", "three classes"])
@pytest.mark.parametrize("scored", ["oob", "held_out"])
def test_the_gain_and_its_p_value_are_the_twins(scored, outcome):
    def target(X, y):
        options = {"two targets": np.column_stack([y, 100 * X["a"] + X["e"]]), "three classes": np.digitize(y, [0, 1])}
        return X, options.get(outcome, y)

    kind = RandomForestClassifier if outcome == "three classes" else RandomForestRegressor
    model = kind(30, min_samples_leaf=3, random_state=0).fit(*target(*rows(0)))
    weight = np.arange(300) % 4 if outcome == "weighted" else None
    X, y = target(*rows(int(scored == "held_out")))
    baseline, by_feature = evidence_of(model, X, y, rows=scored, sample_weight=weight)
    decided_by = set()
    for evidence in by_feature.values():
        gain, p_values = slow_p_values(baseline, evidence)
        found = gain_test(
            baseline,
            OtherFeatures(baseline.score_models, evidence.unit.features),
            evidence,
            least_squares_of(baseline, evidence),
        )
        assert found.gain == pytest.approx(gain, rel=1e-6)
        assert np.log(found.p_value) == pytest.approx(np.log(p_values.max()), rel=1e-6, abs=1e-9)
        decided_by.add(p_values.argmax())
    # The data must exercise every term.
    assert by_feature["b"].r_squared > 0.3 and by_feature["d"].nonlinear_share > 0.1
    assert scored == "held_out" or decided_by == {0, 1}
