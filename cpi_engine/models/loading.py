"""From any model to a `Forest`."""

import dataclasses
import inspect
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.data import Target, Transform, as_table, make_sample, meaning, own_columns, row_weights
from cpi_engine.errors import CPIError, DataMismatchError, InBagError, InvalidModelError
from cpi_engine.models.hooks import Adapter, Training
from cpi_engine.models.inputs import as_recorded, native_inputs
from cpi_engine.models.native import held_against_own_prediction
from cpi_engine.models.opening import open_model, reading
from cpi_engine.models.plugins import registry, takes
from cpi_engine.models.source import Source, with_names
from cpi_engine.schema import Forest
from cpi_engine.text import listing
from cpi_engine.verify import TrainingCheck


def load_forest(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    in_bag: Any = None,
    fit_weight: Any = None,
    adapter: str | Adapter | None = None,
    trust: bool = False,
    **options: Any,
) -> Forest:
    """Read a model into a `Forest`.

    A forest file of format 1 has no link, and so predicts the mean of its trees. Formats 1 and 2 do not mark a
    quantile, a ranker or cut-offs: name these in the call, or convert the model again.

    Parameters
    ----------
    model
        A fitted model, the path of its file or folder, or a `Forest`.
    X, y
        The training data in its original order. If given, it is checked against the model's record.
    in_bag
        Trees by training rows: how often each tree drew each row, or a mask. For models that do not know.
    fit_weight
        The row weights that the model was fitted with.
    adapter
        An adapter or its name, where more than one accepts the model.
    trust
        Allow pickles, which can run any code when loaded.
    **options
        Passed to the adapter.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.load_forest(model, X, y)
    <Forest for regression: 30 trees, 10 features>
    """
    if (X is None) != (y is None) or (X is None and fit_weight is not None):
        raise CPIError("Pass the training data as both X and y, and fit_weight only along with them.")
    source = open_model(model, trust=trust, in_bag=in_bag, adapter=adapter, **options)
    fit_weight = source.fit_weight if fit_weight is None else fit_weight
    if fit_weight is not None and y is not None:
        fit_weight = row_weights(fit_weight, len(y), "fit_weight")
    training = None if X is None else Training(X, y, fit_weight)
    forest = forest_of(source, training)
    if training is not None:
        forest = held_against_own_prediction(forest, source.model, X, **source.arguments)
    if training is None or forest.trees[0].in_bag is None:
        return forest
    sample = make_sample(forest, X, y)
    notes = dict.fromkeys([*forest.notes, *TrainingCheck(forest, sample).run()])
    return forest.replace(record=dataclasses.replace(forest.record, y=sample.y), notes=notes)


def forest_of(source: Source, training: Training | None) -> Forest:
    """Return the forest of a source, with its names and notes, without checking the training data."""
    if source.columns and training is not None:  # the adapter may go by position
        training = training._replace(X=own_columns(training.X, with_names(native_inputs(source.model) or (), source)))
    forest = adapt(source.model, training, **source.arguments)
    if not source.columns and not source.notes:
        return forest
    forest = forest.replace(notes=[*forest.notes, *source.notes])
    inputs = with_names(forest.inputs, source)
    if inputs == forest.inputs:
        return forest
    if forest.transform is None:
        return forest.replace(features=inputs)
    return forest.replace(transform=Transform(inputs=inputs, function=partial(_by_position, forest.transform)))


def _by_position(transform: Transform, table: Any) -> Any:
    return transform.apply(as_recorded(as_table(table), transform.inputs, takes_categories=False, to_fit=False))


def adapt(
    model: Any,
    training: Training | None,
    *,
    in_bag: Any = None,
    adapter: str | Adapter | None = None,
    **options: Any,
) -> Forest:
    """Return the forest of an opened model, without checking the training data."""
    bags = None if in_bag is None else np.asarray(in_bag)
    if isinstance(model, Forest):
        if given := list(options) if adapter is None else [*options, "adapter"]:
            raise CPIError(f"This forest is already loaded, so {listing(given)} can no longer be set.")
        forest = model if training is None or training.fit_weight is None else _with_weights(model, training.fit_weight)
    else:
        chosen = registry().choose(model, adapter)
        unknown = [name for name in options if not takes(chosen.load, name)]
        if unknown:
            valid = listing(name for name in list(inspect.signature(chosen.load).parameters)[2:] if name != "in_bag")
            raise CPIError(f"The adapter {chosen.name!r} has no option {listing(unknown)}. It has {valid or 'none'}.")
        if bags is not None and takes(chosen.load, "in_bag"):
            options["in_bag"] = bags
        with reading(model) if isinstance(model, Path) else nullcontext():
            forest = chosen.load(model, training, **options)
        if not isinstance(forest, Forest):
            raise InvalidModelError(f"The adapter {chosen.name!r} returned a {type(forest).__name__}, not a Forest.")
        forest = forest.replace(adapter=forest.adapter or chosen.name, targets=_targets_of(forest, model))
    forest = forest if bags is None else _with_bags(forest, bags)
    return (
        forest if training is None else with_labels(forest, training.X, training.y, forest.trees[0].in_bag is not None)
    )


def _targets_of(forest: Forest, model: Any) -> tuple[Target, ...]:
    """Add what the objective says of a boosted model's numbers, so that a forest file keeps it."""
    objective = registry().objective_of(model) if forest.is_boosted else None
    if objective is None or len(objective.targets) != len(forest.targets) or forest.classes:
        return forest.targets
    pairs = zip(objective.targets, forest.targets, strict=True)
    return tuple(dataclasses.replace(target, name=own.name) for target, own in pairs)


def _with_weights(forest: Forest, fit_weight: Any) -> Forest:
    """A forest that was saved without the weights that it needs can take them later. Any other already has them."""
    if forest.record.weights_known or forest.record.fit_weight is not None:
        return forest
    return forest.replace(record=dataclasses.replace(forest.record, fit_weight=fit_weight))


def _with_bags(forest: Forest, bags: np.ndarray) -> Forest:
    if bags.ndim != 2 or len(bags) != len(forest.trees):
        raise InBagError(f"in_bag must be trees by rows, with {len(forest.trees)} trees, not shape {bags.shape}.")
    if forest.in_bag is not None and np.array_equal(forest.in_bag, bags > 0):
        return forest
    record = forest.record
    if bags.max() <= 1:  # a mask hides rows that were drawn twice
        record = dataclasses.replace(record, weights_known=False)
    trees = [tree.replace(in_bag=bag) for tree, bag in zip(forest.trees, bags, strict=True)]
    return forest.replace(trees=trees, record=record)


def with_labels(forest: Forest, X: Any, y: Any, on_record: bool) -> Forest:
    """Return the forest with y's words, sorted as by `LabelEncoder`, in place of the classes 0, 1, ...

    If the rows are `on_record`, the check of the training data will verify that.
    """
    if forest.classes != list(range(forest.n_outputs)) or np.ndim(y) != 1 or np.asarray(y).dtype.kind not in "OU":
        return forest
    labels = Target.numbered(forest.n_outputs, y).classes or ()
    if not all(isinstance(each, str) and isinstance(meaning(each), str) for each in labels):
        return forest
    note = f"The model's classes 0, 1, ... were read as {listing(labels)}, in sorted order."
    target = replace(forest.targets[0], classes=labels)
    labelled = forest.replace(targets=[target], notes=[*forest.notes, note])
    if not on_record:
        _require_labels_fit(labelled, X, y)
    return labelled


def _require_labels_fit(forest: Forest, X: Any, y: Any) -> None:
    """Refuse labels that predict better when they are numbered in another way."""
    from scipy.optimize import linear_sum_assignment

    truth = forest.targets[0].encode(y).astype(np.intp)
    shares = forest.predict(X)
    if len(shares) == len(truth):
        credit = np.array([shares[truth == each].mean(axis=0) for each in range(forest.n_outputs)])
        if (np.diff(linear_sum_assignment(credit, maximize=True)[1]) != 1).any():
            raise DataMismatchError(
                f"The model knows its classes only as 0, 1, ..., and these do not seem to be "
                f"{listing(forest.classes or ())} in this order. Pass y with the numbers that it was fitted on."
            )
