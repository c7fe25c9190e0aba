"""From a forest, the user's rows and keywords to the loop over trees."""

from functools import partial
from typing import Any

import pandas as pd

from cpi_engine.data import align, arrange_units, input_units, is_auto, make_sample
from cpi_engine.engine import Study, TreeLoop, TreeScorer
from cpi_engine.errors import CPIError
from cpi_engine.keywords import LossChoice, Options, seed_from
from cpi_engine.losses import Loss, choose_loss
from cpi_engine.measures.dependence import automatic_groups
from cpi_engine.models import Source, forest_for_rows
from cpi_engine.notes import warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import group_notes
from cpi_engine.schema import Forest, outputs_of
from cpi_engine.verify import require_new_rows, require_out_of_bag_rows

# For a loss that is no mean over rows, and so has no exact mean over permutations.
DEFAULT_REPEATS = 10


def prepare_trees(source: Source, forest: Forest, X: Any, y: Any, options: Options) -> TreeLoop:
    workers = Workers(options.n_jobs, options.progress)
    seed = seed_of_draws(options)
    loss = _loss(options.loss, forest)
    if not options.held_out:
        require_out_of_bag_rows(forest)
    sample = make_sample(forest, X, y, options.sample_weight, held_out=options.held_out)
    inputs, messages = input_units(forest.transform, X, sample)
    warnings = [warning("mixed_columns", message) for message in messages]
    groups = options.groups
    if is_auto(groups):
        groups = automatic_groups(*align(X, forest.inputs), forest.inputs, workers)
        forest = forest.replace(notes=[*forest.notes, *group_notes(groups)])
    study = Study(sample, *arrange_units(inputs, groups, options.features), loss)
    if forest.prediction_note in forest.notes:  # then it concerns the single trees too
        warnings.append(warning("other_prediction", str(forest.prediction_note)))
    if options.held_out:
        warnings += require_new_rows(forest, sample, partial(forest_for_rows, source, X, y, held_out=False))
    n_repeats = int(options.n_repeats) if options.n_repeats else None if loss.is_mean else DEFAULT_REPEATS
    scorer = TreeScorer(study, forest.record, bool(options.scale), options.per_row, n_repeats, seed)
    return TreeLoop(forest, scorer, workers, X.index if isinstance(X, pd.DataFrame) else None, warnings)


def seed_of_draws(options: Options) -> int:
    """A loss that is no mean over rows has no exact form. Its draws are fixed unless the user asks otherwise."""
    if options.n_repeats is not None:
        return seed_from(options.random_state)
    return seed_from(options.random_state or 0) if options.loss == "auc" else 0


def _loss(loss: LossChoice | None, forest: Forest) -> Loss:
    if any(len(outputs_of(tree)) < min(each.n_outputs for each in forest.targets) for tree in forest.trees):
        if loss not in (None, "brier"):
            raise CPIError(
                "Each class has its own trees in this forest, and only the Brier score adds up over classes. "
                'Use loss="brier", which is the default here.'
            )
        loss = "brier"
    return choose_loss(loss, forest.targets)
