"""From a model, the user's rows and keywords to the loop over the whole model, and on to its result."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import (
    Feature,
    Outcome,
    RowStructure,
    Sample,
    Target,
    Unit,
    align,
    arrange_units,
    as_table,
    by_rows,
    columns_of,
    described_sample,
    is_auto,
    row_structure,
    values_by_row,
    with_labels_at,
)
from cpi_engine.engine import ModelLoop, Study, constant_units, model_cautions, model_notes, versions
from cpi_engine.errors import CPIError, InBagError, UnsupportedModelError, warn
from cpi_engine.losses import choose_model_loss, is_for_numbers
from cpi_engine.measures.cross_validation import fit_copy, fit_on_fold, outcome_to_fit, require_refittable, splits_of
from cpi_engine.measures.curves import curves_of, output_names
from cpi_engine.measures.explain_options import ExplainOptions
from cpi_engine.measures.predictors import ScoredModel, on_new_rows, out_of_bag, require_bags
from cpi_engine.models import FittedModel, Source, adapt, as_at_training, as_source, native_inputs, recorded_targets
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Explanation
from cpi_engine.score_models import describe_regressor
from cpi_engine.text import listing

UNWEIGHTED_FITS = "sample_weight weights each row's loss. The copies of the model were fitted without it."


class WholeModel:
    """A model that is ready to be explained."""

    table: Any
    sample: Sample
    structure: RowStructure

    def __init__(self, model: Any, X: Any, y: Any, options: ExplainOptions) -> None:
        source, self.options, self.notes = as_source(model), options, list[str]()
        if hasattr(source.model, "predict_function"):  # a dalex Explainer, which may hold its rows
            X, y = (source.model.data, source.model.y) if X is None and y is None else (X, y)
        if X is None or y is None:
            raise CPIError("Both X and y are needed.")
        self.name, self.y = _name_of(source.model), y
        self.workers = Workers(options.n_jobs, options.progress, in_caller=True)
        self.row_labels = X.index if isinstance(X, pd.DataFrame) else None
        labels = list(getattr(X, "columns", ()))
        if labels != list(range(len(labels))) and all(isinstance(label, Integral) for label in labels):
            self.notes.append(f"Columns go by position, and not by their numbers: x0 is the one labelled {labels[0]}.")
            if options.features is not None or not isinstance(options.groups, str | None):
                warn(self.notes[-1])
        self._labels = {name: values_by_row(getattr(options, name), X, name) for name in ("clusters", "order")}
        self.scored = self._as_it_is(source, X) if options.cv is None else self._cross_validated(source, X)
        inputs = [Unit(name, (index,)) for index, name in enumerate(self.sample.names)]
        chosen = (
            (inputs, inputs) if is_auto(options.groups) else arrange_units(inputs, options.groups, options.features)
        )
        study = Study(self.sample, *chosen, self.loss)
        folds = [each.scored for each in self.scored]
        self.loop = ModelLoop(study, folds, self.structure, self.workers, options.even_donors, options.score_model)
        self.groups = options.groups or {}
        if is_auto(self.groups):
            self.groups = self.loop.dependence.run(self.loop.models.design.features.tolist()).groups
            # The user cannot know the groups' names beforehand, so a member stands for its group.
            asked = {unit.features[0] for unit in arrange_units(inputs, None, options.features)[1]}
            every = arrange_units(inputs, self.groups, None)[0]
            self.loop.study = Study(
                self.sample, every, [unit for unit in every if asked & set(unit.features)], self.loss
            )

    def explain(self) -> Explanation:
        loop, study, names = self.loop, self.loop.study, self.sample.names
        table, by_row, by_lane = loop.run(float(self.options.alpha), bool(self.options.per_row))
        grouped = set(map(str, self.groups))
        features = sorted(feature for unit in study.units for feature in unit.features)
        # Of a very wide table, the columns that neither predict nor are read would cost much and say little.
        effects = loop.effects(features)
        described = [each for each in features if each in effects or each in loop.models.design.features]
        return Explanation(
            table=table,
            per_row=None if by_row is None else pd.DataFrame(by_row.T, self.row_labels, study.names, copy=False),
            per_donor=pd.DataFrame(by_lane.T, columns=study.names),
            groups={unit.name: [names[each] for each in unit.features] for unit in study.units if unit.name in grouped},
            effects={
                names[feature]: curves_of(self.table, self.sample, feature, found) for feature, found in effects.items()
            },
            dependence=loop.dependence.run(described),
            info=self._info(),
        )

    def _as_it_is(self, source: Source, X: Any) -> list[ScoredModel]:
        held_out = self.options.rows == "held_out"
        fitted = FittedModel(source, X, self.y, held_out=held_out, as_numbers=is_for_numbers(self.options.loss))
        self._choose_loss([fitted])
        if not held_out:
            require_bags(fitted)
        self._describe(fitted.table, fitted.names, fitted.targets, fitted.inputs)
        if held_out:
            return [on_new_rows(fitted, self.y, np.arange(self.sample.n_rows), check=True)]
        return [out_of_bag(fitted, self.y, self.structure)]

    def _cross_validated(self, source: Source, X: Any) -> list[ScoredModel]:
        require_refittable(model := source.model, by_rows(as_table(X)))
        table, names = self._columns_to_fit(source, X)
        y, targets = outcome_to_fit(model, self.y)
        self._describe(table, names, targets, native_inputs(model))
        if targets[0].classes and recorded_targets(model) == (Target(classes=tuple(range(targets[0].n_outputs))),):
            y = self.sample.y[0].astype(int)  # some libraries take classes only by number
        choose_model_loss(self.options.loss, targets)
        splits = splits_of(self.options.cv, table, y, self.sample, self.structure)
        with self.workers.hosting([partial(fit_copy, model, self.options.seed)]) as ((fit,), calling):
            fitted = calling.map(partial(fit_on_fold, fit, table, y, self.structure.times), splits, "fits")
            copies = [FittedModel(Source(each), table, y, held_out=True) for each in fitted]
        if self.sample.is_survival:
            for each in copies:
                each.answer_at_common_times(y)
        self._choose_loss(copies)
        self.sample = replace(self.sample, outcome=Outcome(copies[0].targets, y))
        if self.sample.weighted:
            self.notes.append(UNWEIGHTED_FITS)
        return [on_new_rows(each, y, split.test, check=False) for each, split in zip(copies, splits, strict=True)]

    def _columns_to_fit(self, source: Source, X: Any) -> tuple[Any, list[str]]:
        """Those that the model was once fitted on, or else all but the ones that clusters and order name."""
        inputs, table = native_inputs(source.model), as_table(X)
        if inputs is not None and (inputs[0].name is not None or len(inputs) == table.shape[-1]):
            with suppress(UnsupportedModelError, InBagError):
                forest = adapt(source.model, None, **source.arguments)
                table = as_at_training(forest, X)
                if isinstance(table, pd.DataFrame):  # a copy must not take a category for a number
                    table = table.astype({each.name: "category" for each in forest.inputs if each.labels_lost})
                return by_rows(table), align(X, forest.inputs)[1]
            table, names = align(X, inputs)
            return by_rows(table), names
        named = [self._labels[each].name for each in self._labels if isinstance(getattr(self.options, each), str)]
        if named:
            table = table.drop(columns=named)
            self.notes.append(f"The model was fitted without the column {listing(dict.fromkeys(named))}.")
        table, names = align(table, columns_of(table))
        return by_rows(table), names

    def _choose_loss(self, models: Sequence[FittedModel]) -> None:
        self.loss, self.adapter = choose_model_loss(self.options.loss, models[0].targets), None
        for each in models:
            each.answer_to(self.loss.name, self.loss.reads_labels)
            self.adapter = each.forest.adapter if each.forest else self.adapter

    def _describe(
        self, table: Any, names: list[str], targets: Sequence[Target], inputs: Sequence[Feature] | None
    ) -> None:
        options, held_out, self.table = self.options, self.options.rows == "held_out", table
        self.sample = described_sample(
            table, names, targets, self.y, options.sample_weight, held_out, with_labels_at(inputs)
        )
        self.structure = row_structure(self.sample, options.seed, **self._labels)

    def _info(self) -> dict[str, Any]:
        options, loop, baseline, clusters = self.options, self.loop, self.loop.baseline, self.structure.clusters
        reason = next((each.reason for each in self.scored if each.reason), None)
        own, constant = baseline.mean(baseline.losses), self.loss.of_best_constant(self.sample, baseline.rows)
        notes = [*self.notes, *(note for each in self.scored for note in each.notes), *model_notes(loop)]
        warnings = [
            *(warning for each in self.scored for warning in each.warnings),
            *model_cautions(loop, own, constant),
        ]
        return {
            "model": self.name,
            "targets": [target.name for target in self.sample.outcome.targets],
            "outputs": output_names(self.sample.targets),
            "task": self.sample.targets[0].task,
            "rows": "cv" if options.cv is not None else options.rows or "oob",
            "n_rows": int(np.count_nonzero(baseline.n_cases)),
            "n_folds": None if options.cv is None else len(self.scored),
            "n_clusters": None if clusters is None else int(clusters.max()) + 1,
            "ordered": self.structure.times is not None,
            "constant": constant_units(loop),
            "weighted": self.sample.weighted,
            "loss": self.loss.name,
            "is_negated_score": self.loss.is_negated_score,
            "model_loss": own,
            "constant_loss": constant if np.isfinite(constant) else None,
            "path": "predict" if reason else "trees",
            "path_reason": reason,
            "adapter": self.adapter,
            "alpha": float(options.alpha),
            "n_donors": loop.n_donors,
            "score_model": describe_regressor(options.score_model),
            "random_state": options.seed,
            "notes": list(dict.fromkeys(notes)),
            "warnings": list(dict.fromkeys(warnings)),
            "versions": dict(versions()),
        }


def _name_of(model: Any) -> str:
    if isinstance(model, Path):
        return model.name
    if hasattr(model, "predict_function"):
        return _name_of(model.model)
    if isinstance(getattr(model, "steps", None), list):
        return f"{_name_of(model.steps[-1][1])} in a pipeline"
    name = getattr(model, "__qualname__", type(model).__name__).rpartition("<locals>.")[2]
    return "A function" if name == "<lambda>" else name
