"""What the user must be told about a result."""

from collections.abc import Iterator

import numpy as np

from cpi_engine.data import Sample
from cpi_engine.engine.study import Study
from cpi_engine.results import Importance
from cpi_engine.sampling import Method
from cpi_engine.schema import BinnedTree, Forest, Tree, outputs_of


def cautions(forest: Forest, study: Study, method: Method, result: Importance) -> Iterator[Warning]:
    trees = [tree for tree in forest.trees if len(tree.left) > 1]
    if not trees:
        yield UserWarning(
            "No tree has a split, so every importance is 0. Is y constant, or the least leaf size too large?"
        )
        return

    collapsed = result.values.index[result._collapsed]
    if len(collapsed):
        yield method._collapse_warning(collapsed)

    if study.loss.name == "error_rate" and len(study.sample.targets) == 1:
        undivided = np.mean([np.ptp(tree.value[tree.is_leaf].argmax(axis=1)) == 0 for tree in trees])
        if undivided > 0.5 or (
            not len(collapsed) and study.units == study.all_units and not result.per_tree.any(axis=None)
        ):
            yield UserWarning(
                "The predicted class never changes in most trees, as happens when one class is rare, so the error "
                'rate cannot show what they rely on. Use loss="brier" (--loss brier).'
            )

    if study.sample.held_out and not study.sample.is_survival and study.sample.targets[0].classes is None:
        yield from _other_scale(trees[0], study.sample)

    bags = forest.trees[0].in_bag
    group = [tree for tree in forest.trees if tree.outputs == forest.trees[0].outputs]
    if (
        not study.sample.held_out
        and bags is not None
        and len(group) > 1
        and all(tree.in_bag is not None and np.array_equal(tree.in_bag, bags) for tree in group)
    ):
        yield UserWarning(
            f"All trees share one bag, so they are all scored on the same {np.count_nonzero(bags == 0)} rows and "
            "the other rows are never out of bag. Treat the values as those of a single hold-out set."
        )


def _other_scale(tree: Tree, sample: Sample) -> Iterator[Warning]:
    """No record can confirm a held-out y, but one on another scale lies far from the predictions."""
    y, predicted = sample.outcome.by_output[outputs_of(tree)[0]], tree.value[BinnedTree(tree, sample.columns).leaves, 0]
    if len(y) >= 20 and abs(y.mean() - predicted.mean()) > max(predicted.std(), y.std() * (0.5 + 3 / len(y) ** 0.5)):
        yield UserWarning(
            f"y averages {y.mean():.3g} on these rows, but the model predicts about {predicted.mean():.3g}. If it was "
            "fitted to a transformed y, such as its logarithm, pass y transformed alike."
        )
