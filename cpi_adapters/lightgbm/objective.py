"""What a tree's raw score means in a LightGBM random forest."""

from collections.abc import Sequence

import numpy as np

from cpi_adapters.gradient_trees.leaves import NewtonSteps, cannot_invert, nearly_equal, whole_rows
from cpi_adapters.lightgbm.links import AS_IT_IS, FOR_CLASSES, LOGARITHMIC
from cpi_adapters.lightgbm.text import TextModel, TextTree
from cpi_adapters.lineage import unsupported

DISTORTING = ("lambda_l1", "max_delta_step", "path_smooth", "use_quantized_grad")


class LightGBMObjective:
    def __init__(self, model: TextModel, is_classifier: bool) -> None:
        # On the wrapper's 0 and 1, cross_entropy is the binary objective.
        self.model, self.name = (
            model,
            "binary" if is_classifier and model.objective == "cross_entropy" else model.objective,
        )
        if self.name not in (*AS_IT_IS, *LOGARITHMIC, *FOR_CLASSES, "cross_entropy"):
            raise unsupported(
                f"LightGBM's objective {self.name!r} cannot be scored tree by tree. That takes one for regression or "
                "classification."
            )
        self.slope, self.on_roots = model.slope, model.on_roots
        self.n_classes = max(2, model.trees_per_round) if self.name in FOR_CLASSES else None
        self.even_hessians = self.n_classes is not None or (self.name == "regression" and not self.on_roots)
        constrained = model.parameters.get("monotone_constraints", "").strip("0,")
        self.plain_steps = self.even_hessians and not constrained and not any(map(model.number, DISTORTING))
        self._starts = (
            [self._start(output_group) for output_group in range(model.trees_per_round)] if self.n_classes else []
        )

    def steps(self, index: int) -> NewtonSteps:
        tree = self.model.trees[index]
        usual = self._penalty(tree) == self.model.number("lambda_l2")
        output = 1 if self.name == "binary" else index % self.model.trees_per_round
        return NewtonSteps(tree.score[:, None], (output,), usual & (tree.n_splits > 0))

    def native(self, index: int) -> np.ndarray:
        """What LightGBM would predict from this tree alone, with other classes at their start."""
        score = self.model.trees[index].score[:, None]
        if self.name in AS_IT_IS:
            return score * np.abs(score) if self.on_roots else score
        if self.name in LOGARITHMIC:
            return np.exp(score)
        if self.name == "multiclass":
            others = np.delete([start for start, _ in self._starts], index % len(self._starts))
            score = score - np.logaddexp.reduce(others)
        return 0.5 + 0.5 * np.tanh(self.slope * score / 2)

    def inverted(self, index: int) -> np.ndarray:
        """The in-bag class shares behind the tree's steps. Without row weights they are whole rows."""
        tree = self.model.trees[index]
        start, prior = self._starts[index % len(self._starts)]
        if tree.count is None or tree.hessian is None:
            return np.full((1, 1), prior)
        gradient = (tree.score - start) * (tree.hessian + self._penalty(tree)) / self.slope
        shares = whole_rows(prior + gradient / np.maximum(tree.count, 1), tree.count)
        if shares is None or not self.plain_steps:
            raise cannot_invert()
        return shares[:, None]

    def on_scale(self, sizes: Sequence[np.ndarray], sums: Sequence[np.ndarray]) -> bool | None:
        """Under the squared error, a leaf is the mean of its rows, drawn to the start by the penalty."""
        leaves = [
            np.column_stack([tree.score, tree.hessian, self._penalty(tree), size, total])[size > 0]
            for tree, size, total in zip(self.model.trees, sizes, sums, strict=True)
            if tree.hessian is not None
        ]
        if not leaves:
            return None
        score, hessian, penalty, size, total = np.concatenate(leaves).T
        mean = total / size
        if self.name == "cross_entropy" and np.abs(mean - 0.5).max() > 0.5001:
            return False
        if not self.plain_steps:
            return None
        pull = penalty / hessian
        start = np.linalg.lstsq(pull[:, None], score * (1 + pull) - mean, rcond=None)[0]
        start = np.clip(start, min(mean.min(), 0), max(mean.max(), 0))
        return nearly_equal(score + pull * (score - start), mean)

    def _penalty(self, tree: TextTree) -> np.ndarray:
        """By node. The children of a split that groups many categories get a larger one."""
        penalty = np.full(len(tree.score), self.model.number("lambda_l2"))
        for node in np.flatnonzero(tree.by_category):
            if self.model.ranges[tree.feature[node]].count(":") >= self.model.number("max_cat_to_onehot"):
                penalty[tree.children[:, node]] += self.model.number("cat_l2")
        return penalty

    def _start(self, output_group: int) -> tuple[float, float]:
        """A class's constant raw score and its share. Neither is stored, but a row's hessian shows them."""
        softmax, n_output_groups = self.name == "multiclass", self.model.trees_per_round
        trees = [tree for tree in self.model.trees[output_group::n_output_groups] if tree.n_splits]
        if not self.model.number("boost_from_average") or not trees:
            return 0.0, 1 / n_output_groups if softmax else 0.5
        score, count, hessian = (
            np.concatenate([getattr(tree, name) for tree in trees]) for name in ("score", "count", "hessian")
        )
        spread = hessian.sum() / count.sum() / (n_output_groups / (n_output_groups - 1) if softmax else self.slope**2)
        priors = 0.5 + np.array([-1, 1]) * np.sqrt(max(0.25 - spread, 0))
        starts = np.log(priors) if softmax else np.log(priors / (1 - priors)) / self.slope
        typical = np.average(score, weights=hessian)
        if spread > 0.2501 or not np.allclose(hessian, count * hessian.sum() / count.sum(), rtol=1e-4):  # weighted rows
            return typical, min(np.exp(typical), 1) if softmax else 0.5 + 0.5 * np.tanh(self.slope * typical / 2)
        # A share and its complement have the same hessian. The right one gives whole rows, or lies nearer.
        gradients = [(score - start) * (hessian + np.concatenate(list(map(self._penalty, trees)))) for start in starts]
        whole = [
            whole_rows(prior + each / self.slope / np.maximum(count, 1), count) is not None
            for prior, each in zip(priors, gradients, strict=True)
        ]
        best = min((0, 1), key=lambda root: (not whole[root], abs(starts[root] - typical)))
        return starts[best], priors[best]
