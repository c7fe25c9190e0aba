"""A pipeline as a forest with a transform."""

import dataclasses
import warnings
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.gradient_trees.rows import UnverifiedBagsError
from cpi_adapters.lineage import descends_from, unfitted
from cpi_engine.testing import native_inputs

FITTED_ON_Y = (
    "The pipeline's {} was given the y of every training row. Out of bag, what it chose by y can look more "
    "important than on held-out rows."
)
UNREPEATABLE = (
    "The pipeline's {} transforms these rows otherwise than it did while it was fitted, so they cannot be verified as "
    'the training data or scored out of bag. Score rows that the model never saw with rows="held_out" (--held-out), '
    "or use cpi.explain with cv."
)


class Steps:
    """All of a pipeline but its last step. Samplers act only during fitting, and are passed over."""

    __module__ = "cpi_adapters.sklearn"  # for the pickle of a forest, which must outlive a move of this file

    def __init__(self, pipeline: Any, then: cpi.Transform | None = None) -> None:
        active = [step for _, step in pipeline.steps[:-1] if step is not None and not isinstance(step, str)]
        self.steps = [step for step in active if not hasattr(step, "fit_resample")]
        self.resamples, self.then = len(self.steps) < len(active), then
        first = [*active, pipeline.steps[-1][1]][0]
        self.names, self.width = getattr(first, "feature_names_in_", None), getattr(first, "n_features_in_", None)

    def __call__(self, X: Any) -> Any:
        X = self.as_fitted(X)
        for step in self.steps:
            try:
                X = step.transform(X)
            except Exception as error:
                raise cpi.DataMismatchError(
                    f"The pipeline's {type(step).__name__} refuses X: {error}. Pass X with the columns and types that "
                    "it was fitted on."
                ) from error
        return X if self.then is None else self.then.function(X)

    def as_fitted(self, X: Any) -> Any:
        if self.names is not None and isinstance(X, np.ndarray):
            return pd.DataFrame(X, columns=self.names).infer_objects()
        if self.names is None and self.width is not None and isinstance(X, pd.DataFrame):
            # Numbered columns are not recorded, so the steps may have been fitted on such a frame.
            return X if pd.api.types.is_integer_dtype(X.columns) else X.to_numpy()
        return X

    def parts(self) -> list[Any]:
        """The steps, and all that is nested in them."""
        return [part for step in self.steps for part in (step, *getattr(step, "get_params", dict)().values())]

    def output_names(self) -> list[str] | None:
        names = self.names
        try:
            for step in self.steps:
                names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):
            return None
        return None if names is None or len(set(names)) < len(names) else list(names)


def load_pipeline(pipeline: Any, training: cpi.Training | None, options: dict[str, Any]) -> cpi.Forest:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    last, steps = pipeline.steps[-1][1], Steps(pipeline)
    try:
        if hasattr(last, "fit"):
            check_is_fitted(last)
    except NotFittedError:
        raise unfitted(pipeline) from None
    transform = cpi.Transform(inputs=native_inputs(pipeline) or _inputs(training), function=steps)
    obstacle = _obstacle_to_bags(steps)
    if training is None or obstacle:
        forest = cpi.load_forest(last, **options)
    else:
        made = transform.apply(training.X)
        try:
            forest = cpi.load_forest(last, made, training.y, fit_weight=training.fit_weight, **options)
        except cpi.DataMismatchError as error:
            if (step := _unrepeatable_step(steps, transform, training)) is None:
                raise
            raise UnverifiedBagsError(UNREPEATABLE.format(type(step).__name__)) from error
    if obstacle and not forest.is_boosted:
        forest = forest.replace(trees=[tree.replace(in_bag=None) for tree in forest.trees], bag_advice=obstacle)
    if not steps.steps:
        return forest
    features, names = forest.features, None if forest.transform else steps.output_names()
    if names is not None and len(names) == len(features):
        features = tuple(dataclasses.replace(each, name=name) for each, name in zip(features, names, strict=True))
    whole = cpi.Transform(inputs=transform.inputs, function=Steps(pipeline, then=forest.transform))
    has_bags = not obstacle and not forest.is_boosted
    notes = [FITTED_ON_Y.format(type(part).__name__) for part in steps.parts() if has_bags and _sees_y(part)]
    return forest.replace(features=features, transform=whole, notes=[*forest.notes, *dict.fromkeys(notes)])


def _inputs(training: cpi.Training | None) -> tuple[cpi.Feature, ...]:
    """A step of the user's own need not record its input."""
    if training is None:
        raise cpi.InBagError("The pipeline does not record its columns. Pass its training data to load_forest.")
    if np.ndim(training.X) != 2:
        raise cpi.UnsupportedModelError(
            "The pipeline takes one sequence, such as texts, and so has no columns to compare. Pass its last step "
            "with the transformed X."
        )
    names = getattr(training.X, "columns", [None] * np.shape(training.X)[1])
    return tuple(cpi.Feature(name=name) for name in names)


def _unrepeatable_step(steps: Steps, transform: cpi.Transform, training: cpi.Training) -> Any:
    """The first step that gives other values from `transform` than from `fit_transform`, as a copy of it shows."""
    from sklearn.base import clone

    def values(table: Any) -> np.ndarray:
        return (
            pd.DataFrame(table.toarray() if hasattr(table, "toarray") else table)
            .apply(pd.to_numeric, errors="coerce")
            .to_numpy(float)
        )

    X = dataclasses.replace(transform, function=steps.as_fitted).apply(training.X)
    for step in steps.steps:
        with warnings.catch_warnings(), suppress(Exception):  # a step of the user's own need not allow a copy
            warnings.simplefilter("ignore")
            fresh = clone(step)
            at_fit = values(fresh.fit_transform(X.copy(), training.y))
            if np.nanmax(np.abs(values(fresh.transform(X.copy())) - at_fit)) > 1e-9 * np.nanmax(np.abs(at_fit)):
                return step
        X = step.transform(X)
    return None


def _obstacle_to_bags(steps: Steps) -> str | None:
    if steps.resamples:
        return "The pipeline resamples its rows, so the trees' bags refer to rows that are gone."
    if encoder := next(filter(_encodes_y, steps.parts()), None):
        name = type(encoder).__name__
        return f"The pipeline's {name} has seen the y of every training row, so none is truly out of bag."
    return None


def _encodes_y(part: Any) -> bool:
    if descends_from(part, "category_encoders", "SupervisedTransformerMixin"):
        return True
    return descends_from(part, "sklearn", "TargetEncoder") or (
        type(part).__name__.endswith("Encoder") and _needs_y(part)
    )


def _sees_y(part: Any) -> bool:
    selects = descends_from(part, "sklearn", "SelectorMixin") and not descends_from(
        part, "sklearn", "VarianceThreshold"
    )
    return selects or (hasattr(part, "transform") and _needs_y(part))


def _needs_y(part: Any) -> bool:
    y = signature(part.fit).parameters.get("y") if hasattr(part, "fit") else None
    return y is not None and y.default is y.empty
