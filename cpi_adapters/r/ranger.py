"""ranger's forests."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.r.bags import Sampling, with_replayed_bags
from cpi_adapters.r.jsonlite import (
    TIME_UNITS,
    factor_levels,
    file_mentions,
    numbers,
    require_all_digits,
    set_bits,
    vector,
)
from cpi_adapters.r.quantiles import QuantileLeaves, QuantilePredictor, exported_quantile
from cpi_adapters.r.wrapped import as_exported
from cpi_adapters.time_units import with_time_units

EXPORT = 'jsonlite::write_json(rf, "forest.json", digits = I(17), auto_unbox = TRUE, force = TRUE)'
REGRESSION, CLASSIFICATION, PROBABILITY, SURVIVAL = "Regression", "Classification", "Probability estimation", "Survival"

Levels = Mapping[str, Sequence[Any]]


class RangerAdapter:
    """R's ranger, exported as JSON"""

    name = "ranger"

    def accepts(self, model: Any) -> bool:
        return file_mentions(model, "num.trees", "child.nodeIDs", "treetype")

    def load(
        self,
        model: Path,
        training: cpi.Training | None,
        levels: Levels | None = None,
        seed: int | None = None,
        sample_fraction: float | None = None,
        in_bag: Any = None,
    ) -> cpi.Forest:
        """`levels` gives the factors' labels in R's order, by column, where the forest did not store them.

        `seed` and `sample_fraction` are ranger's own arguments, by which bags that were not kept are drawn again.
        """
        text = model.read_bytes()
        fit = json.loads(text)
        forest = ranger_forest(model, fit, training, levels or {})
        values = [tree.threshold for tree in forest.trees] + [tree.value.ravel() for tree in forest.trees]
        require_all_digits(model, text, np.concatenate(values), EXPORT)
        forest = as_exported(forest, fit)
        if "inbag.counts" in fit or in_bag is not None:
            return forest
        sampling = Sampling(**fit.get("cpi_sampling", {}))
        return with_replayed_bags(forest, fit, training, sampling, seed, sample_fraction)

    def native_predict(self, model: Path, X: Any, levels: Levels | None = None) -> np.ndarray | None:
        """Predict as a model does whose response is a quantile. Any other model could be asked only in R."""
        return _predict_quantile(model, X, levels=levels)


def _read(path: Path, levels: Levels | None) -> tuple[cpi.Forest, QuantileLeaves | None]:
    fit = json.loads(path.read_bytes())
    return as_exported(ranger_forest(path, fit, None, levels or {}), fit), exported_quantile(fit)


_predict_quantile = QuantilePredictor(_read)


def ranger_forest(path: Path, fit: dict[str, Any], training: cpi.Training | None, levels: Levels) -> cpi.Forest:
    """`fit` is ranger's object, from either kind of file."""
    _require_supported(path, fit)
    export = _RangerFit(fit, {**categories_of(training), **levels})
    trees = [export.tree(index) for index in range(len(fit["forest"]["child.nodeIDs"]))]
    features, survival = with_time_units(export.features, trees, TIME_UNITS), export.kind == SURVIVAL
    if training and isinstance(training.X, pd.DataFrame) and "covariate.levels" not in fit["forest"]:
        _require_levels([each for each in features if each.time_unit is None], training.X)
    return cpi.Forest(
        features=features,
        trees=trees,
        targets=[export.target()],
        record=export.record(),
        bag_advice="Fit it with keep.inbag = TRUE and export it again."
        if "inbag.counts" not in fit
        else "Fit it with replace = TRUE, or with sample.fraction below 1.",
        link="exp" if survival else None,
        base_score=np.zeros(export.target().n_outputs) if survival else None,
    )


def _require_supported(path: Path, fit: dict[str, Any]) -> None:
    if not fit.get("forest"):
        raise cpi.InvalidModelError(
            f"{path} holds no trees. Fit with write.forest = TRUE and export the whole fitted object:\n  {EXPORT}"
        )
    if not isinstance(fit["forest"]["treetype"], str):
        raise cpi.InvalidModelError(f"{path} was not written with auto_unbox = TRUE. Export it with:\n  {EXPORT}")
    if fit["forest"]["treetype"] not in (REGRESSION, CLASSIFICATION, PROBABILITY, SURVIVAL):
        raise cpi.UnsupportedModelError(
            f"{path} is a ranger forest of the unknown type {fit['forest']['treetype']!r}. Upgrade cpi-engine."
        )
    if fit.get("importance.mode") in ("impurity_corrected", "impurity_unbiased"):
        raise cpi.UnsupportedModelError(
            'With importance = "impurity_corrected", ranger splits on shuffled copies of the features too, and does '
            "not record where. Refit with another setting of importance."
        )
    if fit["forest"]["num.trees"] != len(fit["forest"]["child.nodeIDs"]):
        raise cpi.InvalidModelError(f"{path} does not hold the trees that it claims. Export it again with:\n  {EXPORT}")
    if len(fit["forest"]["child.nodeIDs"][0]) not in (2, 3):
        raise cpi.UnsupportedModelError(f"{path} has the layout of ranger before 0.3.9. Refit it with a newer ranger.")


def categories_of(training: cpi.Training | None) -> Levels:
    """The check of the training data will show whether their order is R's."""
    types = training.X.dtypes.items() if training and isinstance(training.X, pd.DataFrame) else ()
    return {name: list(kind.categories) for name, kind in types if isinstance(kind, pd.CategoricalDtype)}


class _RangerFit:
    def __init__(self, fit: dict[str, Any], given_levels: Levels) -> None:
        self.fit, self.forest = fit, fit["forest"]
        self.kind, names = self.forest["treetype"], vector(self.forest["independent.variable.names"])
        # Before 0.12, the ids of features count the outcome's columns too.
        self.outcome_ids = sorted(
            int(at) for key in ("dependent.varID", "status.varID") for at in vector(self.forest.get(key))
        )
        by_order = np.array(vector(self.forest["is.ordered"]), dtype=bool)
        self.by_mask = ~(np.delete(by_order, self.outcome_ids) if len(by_order) > len(names) else by_order)
        levels = self.forest.get("covariate.levels") or given_levels
        levels = dict(zip(names, levels, strict=True)) if isinstance(levels, list) else levels
        # Only where some factors are split by masks does "ordered" mean that the factor was.
        self.features = [
            _feature(name, factor_levels(levels.get(name)), by_mask, ordered=bool(self.by_mask.any() and not by_mask))
            for name, by_mask in zip(names, self.by_mask, strict=True)
        ]
        # R numbers a factor's levels from 1, and we from 0.
        self.code_shift = np.array([feature.categories is not None for feature in self.features])

        # Leaves name classes by these numbers: positions in the levels, or a numeric target's own values.
        self.class_values = numbers(self.forest.get("class.values"))
        self.sorted_values, labels = np.sort(self.class_values), vector(self.forest.get("levels"))
        own_labels = (int(value) if value.is_integer() else value for value in self.sorted_values.tolist())
        classes = tuple(labels[int(value) - 1] if labels else value for value in own_labels)
        self.classes = None if self.kind in (REGRESSION, SURVIVAL) else classes

    def target(self) -> cpi.Target:
        return cpi.Target(
            name=self.fit.get("dependent.variable.name") or None,
            classes=self.classes,
            times=tuple(numbers(self.forest["unique.death.times"])) if self.kind == SURVIVAL else None,
            event=self.fit.get("status.variable.name") or None,
        )

    def tree(self, index: int) -> cpi.Tree:
        left, right, *default = (numbers(side) for side in self.forest["child.nodeIDs"][index])
        feature = numbers(self.forest["split.varIDs"][index]).astype(np.intp)
        if self.outcome_ids:
            feature -= np.searchsorted(self.outcome_ids, feature)
        split_value = numbers(self.forest["split.values"][index])
        leaf = (left == 0) & (right == 0)
        feature[leaf] = 0
        masked = self.by_mask[feature] & ~leaf
        missing_left = default[0] != right if default else np.ones(len(leaf), bool)
        # A mask lists the levels that go right, so its children change places. It has no rule for a missing
        # value, which ranger's arithmetic sends the way of the first level.
        sets = {int(node): set_bits(split_value[node]) for node in np.flatnonzero(masked)}
        missing_left[masked] = split_value[masked] % 2 == 1
        return cpi.Tree(
            left=np.where(leaf, -1, np.where(masked, right, left)),
            right=np.where(leaf, -1, np.where(masked, left, right)),
            feature=feature,
            threshold=np.where(self.code_shift[feature] & ~leaf, np.floor(split_value) - 1, split_value),
            missing_left=missing_left,
            left_categories=sets,
            **self._leaves(index, split_value, leaf),
            in_bag=numbers(self.fit["inbag.counts"][index]) if "inbag.counts" in self.fit else None,
        )

    def record(self) -> cpi.Record:
        if self.kind == SURVIVAL:
            return cpi.Record(leaf_rule="nelson_aalen")
        # Poisson trees replace a mean of 0. For them and for votes, the recorded predictions tell more.
        if self.kind != CLASSIFICATION and self.fit.get("splitrule") != "poisson":
            return cpi.Record(leaf_rule="mean")
        predicted = vector(self.fit.get("predictions"))
        if self.classes is None:
            prediction = numbers(predicted)
        else:
            position = {label: index for index, label in enumerate(self.classes)}
            one_hot = np.vstack([np.eye(len(position)), np.full(len(position), np.nan)])
            prediction = one_hot[[position.get(label, -1) for label in predicted]]
        recorded = len(predicted) == self.fit["num.samples"]
        return cpi.Record(
            leaf_rule="unknown" if self.classes is None else "vote",
            oob_prediction=prediction if recorded else None,
            oob_loss=numbers(self.fit["prediction.error"])[0] if recorded and not np.isnan(prediction).all() else None,
        )

    def _leaves(self, index: int, split_value: np.ndarray, leaf: np.ndarray) -> dict[str, Any]:
        if self.kind != SURVIVAL:
            return {"value": self._leaf_values(index, split_value, leaf)}
        hazard = np.zeros((len(leaf), len(vector(self.forest["unique.death.times"]))))
        hazard[leaf] = [numbers(self.forest["chf"][index][node]) for node in np.flatnonzero(leaf)]
        # ranger averages the trees' cumulative hazards, and not their curves.
        return {"value": np.exp(-hazard), "raw_value": -hazard / self.forest["num.trees"]}

    def _leaf_values(self, index: int, split_value: np.ndarray, leaf: np.ndarray) -> np.ndarray:
        if self.kind == REGRESSION:
            return split_value
        value = np.zeros((len(leaf), len(self.class_values)))
        if self.kind == CLASSIFICATION:
            value[leaf] = split_value[leaf, None] == self.sorted_values
            if not value[leaf].any(axis=1).all():
                raise cpi.InvalidModelError(f"A leaf of tree {index} names no class. Export the forest again.")
        else:
            shares = self.forest["terminal.class.counts"][index]
            value[leaf] = np.array([vector(shares[node]) for node in np.flatnonzero(leaf)])[
                :, np.argsort(self.class_values)
            ]
        return value


def _feature(name: str, levels: tuple[Any, ...], by_mask: bool, ordered: bool) -> cpi.Feature:
    if levels:
        return cpi.Feature(name=name, categories=levels, ordered=ordered, unknown="extra")
    if by_mask:
        raise _no_levels(name)
    return cpi.Feature(name=name)


def _require_levels(features: list[cpi.Feature], X: pd.DataFrame) -> None:
    for feature in features:
        if feature.name in X and not feature.is_categorical and pd.api.types.infer_dtype(X[feature.name]) == "string":
            raise _no_levels(feature.name)


def _no_levels(name: str | None) -> cpi.DataMismatchError:
    return cpi.DataMismatchError(
        f"This forest stores no levels for the column {name!r}, as with ranger before 0.15. Export it with its data, "
        "by the script that python -m cpi_adapters.r prints; or give load_forest levels={column: [R's levels]}."
    )
