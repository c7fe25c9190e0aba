"""What the user must be told about a result."""

from collections.abc import Iterator

import numpy as np

from cpi_engine.engine.cautions import other_scale, unscored_classes
from cpi_engine.engine.study import Study
from cpi_engine.notes import Note, warning
from cpi_engine.results import Importance, is_collapsed
from cpi_engine.sampling import PreparedMethod
from cpi_engine.schema import BinnedTree, Forest, outputs_of


def cautions(forest: Forest, study: Study, method: PreparedMethod, result: Importance) -> Iterator[Note]:
    trees = [tree for tree in forest.trees if len(tree.left) > 1]
    if not trees:
        yield warning(
            "no_splits",
            "No tree has a split, so every importance is 0. Is y constant, or the least leaf size too large?",
        )
        return

    collapsed = result.values.index[is_collapsed(result)]
    if len(collapsed):
        yield method.collapse_warning(collapsed)

    if study.loss.name == "error_rate" and len(study.sample.targets) == 1:
        undivided = np.mean([np.ptp(tree.value[tree.is_leaf].argmax(axis=1)) == 0 for tree in trees])
        if undivided > 0.5 or (
            not len(collapsed) and study.units == study.all_units and not result.per_tree.any(axis=None)
        ):
            yield warning(
                "class_never_changes",
                "The predicted class never changes in most trees, as happens when one class is rare, so the error "
                'rate cannot show what they rely on. Use loss="brier" (--loss brier).',
            )

    if study.sample.held_out and not study.sample.is_survival and study.sample.targets[0].classes is None:
        y = study.sample.outcome.by_output[outputs_of(trees[0])[0]]
        leaves = BinnedTree(trees[0], study.sample.columns).leaves
        yield from other_scale(y, trees[0].value[leaves, 0])

    if not study.sample.held_out and forest.classes and forest.in_bag is not None:
        yield from unscored_classes(study.sample, np.any(~forest.in_bag, axis=0))

    bags = forest.trees[0].in_bag
    group = [tree for tree in forest.trees if tree.outputs == forest.trees[0].outputs]
    if (
        not study.sample.held_out
        and bags is not None
        and len(group) > 1
        and all(tree.in_bag is not None and np.array_equal(tree.in_bag, bags) for tree in group)
    ):
        yield warning(
            "one_bag",
            f"All trees share one bag, so they are all scored on the same {np.count_nonzero(bags == 0)} rows and "
            "the other rows are never out of bag. Treat the values as those of a single hold-out set.",
        )
