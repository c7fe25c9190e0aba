"""Other tools' importance. They score the whole model, on new rows."""

import numpy as np
import pandas as pd
from hidimstat import CFI
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import permutation_importance

N_PERMUTATIONS = 5


def as_codes(X):
    return X.apply(lambda column: column.cat.codes if column.dtype == "category" else column).to_numpy(float)


class Averaged(RegressorMixin, BaseEstimator):
    """Any library's forest as an estimator on category codes. For two classes it predicts the second's share."""

    def __init__(self, forest, dtypes):
        self.forest, self.dtypes = forest, dtypes

    def __sklearn_is_fitted__(self):
        return True

    @property
    def n_features_in_(self):
        return len(self.dtypes)

    def fit(self, X, y):
        return self

    def predict(self, X):
        frame = pd.DataFrame(X, columns=self.dtypes.index)
        for name, dtype in self.dtypes[self.dtypes == "category"].items():
            frame[name] = pd.Categorical.from_codes(frame[name].astype(int), dtype=dtype)
        return self.forest.predict_trees(frame)[:, :, -1].mean(axis=0)


def by_sklearn(model, new):
    found = permutation_importance(
        model, as_codes(new.X), new.y, scoring="neg_mean_squared_error", n_repeats=N_PERMUTATIONS, random_state=0
    )
    return pd.Series(found.importances_mean, new.X.columns)


def by_hidimstat(model, training, new, boosted=False, features=None):
    """With its default imputation models, or with boosted trees for numbers."""
    names = list(new.X.columns if features is None else features)
    method = CFI(
        model,
        n_permutations=N_PERMUTATIONS,
        features_groups={name: [new.X.columns.get_loc(name)] for name in names},
        feature_types=["categorical" if dtype == "category" else "continuous" for dtype in new.X.dtypes[names]],
        random_state=0,
        **({"imputation_model_continuous": HistGradientBoostingRegressor(random_state=0)} if boosted else {}),
    )
    method.fit(as_codes(training.X), training.y)
    return pd.Series(np.ravel(method.importance(as_codes(new.X), new.y)), names)


def true_importance(model, new, draws=N_PERMUTATIONS):
    """The truth for these tools: the whole model's rise in loss when a feature is redrawn."""
    rng, X, y = np.random.default_rng(0), np.tile(as_codes(new.X), (draws, 1)), np.tile(new.y, draws)
    rises = []
    for feature in range(X.shape[1]):
        redrawn = X.copy()
        redrawn[:, feature] = new.redraw(X, feature, rng)
        rises.append(np.mean((y - model.predict(redrawn)) ** 2))
    return pd.Series(rises, new.X.columns) - np.mean((y - model.predict(X)) ** 2)
