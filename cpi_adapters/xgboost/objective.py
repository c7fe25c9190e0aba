"""What the leaves of an XGBoost random forest mean, and what each row adds to their cover."""

from collections.abc import Sequence

import numpy as np

from cpi_adapters.gradient_trees.leaves import NewtonSteps, cannot_invert, nearly_equal, whole_rows
from cpi_adapters.lineage import unsupported
from cpi_adapters.xgboost.document import JsonModel, JsonTree, flattened
from cpi_adapters.xgboost.links import AS_IT_IS, BINARY, LOGARITHMIC, LOGISTIC, SOFTMAX, SQUARED

QUANTILE_WIDTH = 0.04


class XGBoostObjective:
    """By raw score of the model: `start` is its constant margin, and `prior` what that predicts."""

    def __init__(self, model: JsonModel) -> None:
        self.model, self.name = model, model.learner["objective"]["name"]
        self.settings, base = flattened(model.learner["objective"]), model.base_score
        several_quantiles = self.name == "reg:quantileerror" and model.n_scores > 1
        if self.name not in (*AS_IT_IS, *LOGARITHMIC, *LOGISTIC, *SOFTMAX) or several_quantiles:
            raise unsupported(
                f"XGBoost's objective {self.name!r} cannot be scored tree by tree. That takes one that predicts a "
                "mean or class probabilities, such as reg:squarederror, binary:logistic or multi:softprob."
            )
        self.n_classes = model.n_scores if self.name in SOFTMAX else 2 if self.name == BINARY else None
        self.n_targets = 1 if self.name in SOFTMAX else model.n_scores
        self.plain_steps = self.name in (SQUARED, *LOGISTIC, *SOFTMAX)
        self.start = (
            np.log(base / (1 - base)) if self.name in LOGISTIC else np.log(base) if self.name in LOGARITHMIC else base
        )
        self.prior = np.exp(base - np.logaddexp.reduce(base)) if self.name in SOFTMAX else base
        self.positive_weight = float(self.settings.get("scale_pos_weight", 1))
        self.row_hessian = _row_hessian(self.name, base)

    def steps(self, index: int) -> NewtonSteps:
        tree, scores = self.model.trees[index], self.model.scores_of(index)
        outputs = tuple(2 * score + 1 if self.name == BINARY else score for score in scores)
        # Each leaf was divided by the number of trees, so that their sum is a mean.
        score = self.start[scores] + self.model.n_parallel_trees * tree.weight
        return NewtonSteps(
            score, outputs, np.abs(tree.weight).min(axis=1) > 0
        )  # below min_child_weight there is no step

    def native(self, index: int) -> np.ndarray:
        """What XGBoost would predict from this tree alone, with other classes at their start."""
        score = self.steps(index).score
        if self.name in SOFTMAX:
            margins = np.tile(self.start, (len(score), 1))
            margins[:, self.model.scores_of(index)] = score
            return np.exp(score - np.logaddexp.reduce(margins, axis=1, keepdims=True))
        return (
            np.exp(score)
            if self.name in LOGARITHMIC
            else 0.5 + 0.5 * np.tanh(score / 2)
            if self.name in LOGISTIC
            else score
        )

    def row_weights(self, y: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
        """By raw score."""
        return [weight * np.where(each == 1, self.positive_weight, 1) for each in y] * (self.model.n_scores // len(y))

    def hessians(self, y: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
        """By raw score: each row's second derivative at the start."""
        return [self._hessian(score, y[score % len(y)], weight) for score in range(self.model.n_scores)]

    def row_counts(self) -> list[np.ndarray] | None:
        """Each leaf's in-bag rows, if the covers show that all rows weighed the same."""
        if not self.plain_steps or any(tree.cover is None for tree in self.model.trees) or self.positive_weight != 1:
            return None
        counts = [
            np.asarray(tree.cover) / self.row_hessian[self.model.scores_of(index)].sum()
            for index, tree in enumerate(self.model.trees)
        ]
        whole = all(np.allclose(count, count.round(), rtol=2e-6, atol=1e-3) for count in counts)
        return [count.round() for count in counts] if whole else None

    def inverted(self, penalties: Sequence[float]) -> list[np.ndarray]:
        """The in-bag class shares behind the steps.

        Files lose the learning rate and the penalty. The right pair reproduces the gains of the last splits,
        which it would not if steps had been clipped or shrunk in another way.
        """
        trees, counts = self.model.trees, self.row_counts()
        if trees[0].width > 1:
            raise cannot_invert()
        for candidate in penalties:
            if not (gains := Gains(trees, candidate)).fit_plain_steps:
                continue
            found = []
            for index, tree in enumerate(trees):
                shares = self._shares(index, gains.rate, candidate)
                exact = shares.round(5) if counts is None else whole_rows(shares, counts[index] * tree.is_leaf)
                if exact is not None and np.abs(exact - 0.5).max() < 0.5001:
                    found.append(exact[:, None])
            if len(found) == len(trees):
                return found
        raise cannot_invert()

    def _shares(self, index: int, rate: float, penalty: float) -> np.ndarray:
        tree, score = self.model.trees[index], self.model.output_groups[index]
        cover = np.maximum(np.asarray(tree.cover), 1e-30)
        return self.prior[score] + tree.weight[:, 0] / rate * (cover + penalty) / cover * self.row_hessian[score]

    def on_scale(
        self, penalties: Sequence[float], sizes: Sequence[np.ndarray], sums: Sequence[np.ndarray]
    ) -> bool | None:
        """Each step is rate × gradient / (cover + penalty), and the gains tell the rate without y."""
        leaves = []
        for index, (tree, size, total) in enumerate(zip(self.model.trees, sizes, sums, strict=True)):
            for step, of_y, score in zip(tree.weight.T, total.T, self.model.scores_of(index), strict=True):
                parts = [step, size * self.row_hessian[score], of_y - size * self.prior[score]]
                leaves.append(np.column_stack(parts)[(step != 0) & (size > 0)])
        step, cover, gradient = np.concatenate(leaves).T
        if not self.plain_steps or not len(step):
            return None
        terms = np.column_stack([-step, gradient, cover]) / cover[:, None]  # the last two absorb y's unit and origin
        penalty = max(np.linalg.lstsq(terms, step, rcond=None)[0][0], 0)
        plain = [gains for each in (penalty, *penalties) if (gains := Gains(self.model.trees, each)).prove_plain_steps]
        fits = [nearly_equal(gains.rate * gradient / (cover + gains.penalty), step) for gains in plain]
        return any(fits) if fits else None

    def _hessian(self, score: int, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        base, y = self.model.base_score[score], y.astype(np.float32).astype(np.float64)
        if self.name == "count:poisson":
            return np.full(len(y), base * np.exp(float(self.settings.get("max_delta_step", 0.7))))
        if self.name == "reg:gamma":
            return y / base
        if self.name == "reg:tweedie":
            power = float(self.settings["tweedie_variance_power"])
            return (power - 1) * y * base ** (1 - power) + (2 - power) * base ** (2 - power)
        if self.name == "reg:pseudohubererror":
            return (1 + ((y - base) / float(self.settings.get("huber_slope", 1))) ** 2) ** -1.5
        if self.name == "reg:squaredlogerror":
            return np.maximum((np.log1p(y) - np.log1p(base) + 1) / (base + 1) ** 2, 1e-6)
        if self.name in ("reg:absoluteerror", "reg:quantileerror") and self.model.version >= (3, 4):  # smoothed
            scale = np.average(np.sqrt(np.abs(y - base)), weights=weight) ** 2
            if self.name == "reg:absoluteerror":
                return scale / np.hypot(scale, y - base)
            widths = np.maximum(np.abs(y - base) / (QUANTILE_WIDTH * scale), 1e-30)
            return np.maximum(np.tanh(widths) / widths, 3e-4) / (2 * QUANTILE_WIDTH)
        return np.full(len(y), self.row_hessian[score])


def _row_hessian(name: str, base: np.ndarray) -> np.ndarray:
    """In float32, step by step as XGBoost goes: beside a dominant class the rounding shows in the covers."""

    def rounded(function: np.ufunc, values: np.ndarray) -> np.ndarray:
        return function(values, dtype=np.float64).astype(np.float32)

    base = base.astype(np.float32)
    if name in SOFTMAX:
        powers = rounded(np.exp, base - max(base.max(), np.float32(0)))
        share = powers / np.float32(powers.sum(dtype=np.float64))
        return np.array(2 * share * (1 - share), np.float64)
    if name in LOGISTIC:
        share = 1 / (rounded(np.exp, rounded(np.log, 1 / base - 1)) + 1)
        return np.array(share * (1 - share), np.float64)
    return np.ones(len(base))


class Gains:
    """The stored gain of each split into two leaves, beside the gain that their steps imply under this penalty.

    The steps were multiplied by a rate, and the gains were not.
    """

    def __init__(self, trees: Sequence[JsonTree], penalty: float) -> None:
        self._implied, self._size, self._stored = np.concatenate([_gains(tree, penalty) for tree in trees], axis=1)
        self.penalty = penalty
        usable = self._implied.sum() > 0 and self._stored.sum() > 0
        self.rate = float(np.sqrt(self._implied.sum() / self._stored.sum())) if usable else np.nan

    @property
    def fit_plain_steps(self) -> bool:
        """Whether one rate explains them all, which it would not if steps had been clipped or shrunk."""
        misfit = np.abs(self._implied - self.rate**2 * self._stored)
        return bool(self.rate > 0 and (misfit <= 1e-5 * self._size).all())

    @property
    def prove_plain_steps(self) -> bool:
        """A few gains may fit by luck. So do all far from the start, as small differences of large float32 numbers."""
        telling = len(np.unique(self._stored)) >= 4 and self._implied.sum() > 1e-3 * self._size.sum()
        return bool(telling) and self.fit_plain_steps


def _gains(tree: JsonTree, penalty: float) -> np.ndarray:
    if tree.cover is None:
        return np.zeros((3, 0))
    splits = np.flatnonzero(~tree.is_leaf)
    children = tree.first_child[splits] + np.array([[0], [1]])
    last = tree.is_leaf[children].all(axis=0)
    cover = tree.cover[children[:, last], None] / tree.width
    gradient = tree.weight[children[:, last]] * (cover + penalty)
    apart = (gradient**2 / (cover + penalty)).sum(axis=(0, 2))
    joined = (gradient.sum(axis=0) ** 2 / (cover.sum(axis=0) + penalty)).sum(axis=1)
    return np.array([apart - joined, apart, tree.by_node("loss_changes")[splits[last]]])
