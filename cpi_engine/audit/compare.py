"""Do several models rely on the same features?"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.audit.facts import facts, loss_column, model_facts
from cpi_engine.audit.model_set import Explained, ModelSet, load_models
from cpi_engine.audit.shares import Measured, Shares, disagreements_of, of_explanation, of_trees, of_units
from cpi_engine.data import Sample, Unit, arrange_units
from cpi_engine.engine import NotedImportance
from cpi_engine.errors import CPIError
from cpi_engine.inference import Baseline, loss_difference
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.results import Comparison
from cpi_engine.sampling import GridMethod, Matched, Method, choose_method
from cpi_engine.text import listing

# The grid is blamed if two forests agree this much better without it.
GRID_EFFECT = 0.05
PerTree = Mapping[str, NotedImportance]
COLUMNS = ["loss", "difference", "ci_low", "ci_high", "p_value"]


class NotedComparison(NamedTuple):
    result: Comparison
    notes: list[Note]


class _Compared(NamedTuple):
    """Holds the shares of the features `alone`, and with their sets `together`; and what else is known by model."""

    alone: Shares
    together: Shares
    results: dict[str, Any]
    facts: list[dict[str, Any]]
    notes: dict[str, list[Note]]


@takes(keywords_of("explain", "importance"))
def compare(models: Mapping[str, Any], X: Any, y: Any, method: str | Method = "matched", **keywords: Any) -> Comparison:
    """Explain several models with the same rows and loss, and find where they rely on different things.

    The first model is the one that the others' losses are held against.

    `models` maps names to anything that `explain` takes, with its keywords. X holds the columns of all
    the models. If all are bagged forests, and there is no `cv`, `clusters` or `order`, their values are those of
    `importance` with `method`, and its keywords apply too. Classes are scored by Brier unless `loss` says otherwise.

    A number of folds follows from the columns that a model reads. To give all models the same folds, pass a splitter.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.compare({"one": model, "same": model}, X, y).disagreements.empty
    True
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise CPIError('Pass two or more models by name, as in {"sklearn": one, "xgboost": other}.')
    chosen = choose_method(method)
    model_set = load_models(models, X, y, Options.of(compare, keywords))
    methods = compared_by(chosen) if model_set.are_all_forests else []
    compared = comparison_of(model_set, model_set.explain(), methods, model_set.run(methods) if methods else [])
    raise_warnings(compared.notes)
    if not model_set.options.per_row:  # the noise of a disagreement has needed them until now
        for result in (*compared.result.results.values(), *compared.result.explanations.values()):
            result.per_row = None
    return compared.result


def compared_by(method: Method) -> list[Method]:
    """Add the matched method to a grid, to tell the grid's effect from the forests' own."""
    return [method, Matched()] if isinstance(method, GridMethod) else [method]


def comparison_of(
    model_set: ModelSet, explained: Explained, methods: Sequence[Method], per_tree: Sequence[PerTree]
) -> NotedComparison:
    """Compare the values `per_tree`, which are by method, if there are any. Otherwise compare the explanations."""
    joint = model_set.of_sets()
    if methods:
        by_method = zip(per_tree, joint.run(methods), strict=True)
        scored, *matched = (_single_trees(model_set, alone, joint, together) for alone, together in by_method)
    else:
        scored, matched = _whole_models(model_set, explained, joint), []
    shares, values = scored.alone, scored.alone.values
    notes = [*_notes_by_model(model_set, scored), *explained.refusals]
    forests = pd.DataFrame(scored.facts, pd.Index(scored.results, name="model"))
    disagreements = disagreements_of(shares, scored.together, model_set.sets)
    for without_grid in matched:
        confirmed = disagreements_of(without_grid.alone, without_grid.together, model_set.sets)
        disagreements = _blame_grid(disagreements, confirmed)
        notes += _grid_effects(scored.together.agreement(), without_grid.together.agreement(), forests)
    explanations = {name: each.result for name, each in explained.results.items()}
    baselines = {name: each.baseline for name, each in explained.results.items()}
    verdicts = pd.DataFrame({name: result.to_frame()["verdict"] for name, result in explanations.items()}, dtype=object)
    verdicts = verdicts.reindex(index=values.index, columns=values.columns).astype(object)
    comparison = Comparison(
        verdicts=verdicts.where(verdicts.notna(), None),
        explanations=explanations,
        values=values,
        agreement=scored.together.agreement(),
        sets=model_set.sets,
        losses=paired_losses(list(model_set.models), baselines, float(model_set.options.alpha)),
        disagreements=disagreements,
        forests=forests,
        notes=[*texts(notes, "note"), *texts(notes, "warning")],
        results=scored.results,
    )
    return NotedComparison(comparison, notes)


def _shares(
    model_set: ModelSet,
    alone: Mapping[str, Measured],
    together: Mapping[str, Measured],
    sample: Sample,
    groupings: Sequence[Ints] = (),
) -> tuple[Shares, Shares]:
    names = model_set.features if model_set.several else list(next(iter(alone.values())).values.index)
    members = [member for features in model_set.sets.values() for member in features]
    joint = {model: measured.with_sets(together.get(model), members) for model, measured in alone.items()}
    joint_names = [*(name for name in names if name not in members), *model_set.sets]
    return Shares(names, alone, sample, groupings), Shares(joint_names, joint, sample, groupings)


def _whole_models(model_set: ModelSet, explained: Explained, joint: ModelSet) -> _Compared:
    results = {name: each.result for name, each in explained.results.items()}
    alone = {name: of_explanation(result, explained.prepared[name].counted) for name, result in results.items()}
    together = {}
    for name, audited in joint.models.items():
        columns = [Unit(column, (index,)) for index, column in enumerate(audited.model.names)]
        units = arrange_units(columns, **joint.units_in(audited))[1]
        noted = explained.results[name]
        together[name] = of_units(explained.prepared[name].problem, noted.baseline, noted.models, units)
    problem = next(iter(explained.prepared.values())).problem
    return _Compared(
        *_shares(model_set, alone, together, problem.study.sample, problem.structure.groupings),
        results,
        [model_facts(result.info) for result in results.values()],
        {name: each.notes for name, each in explained.results.items()},
    )


def _single_trees(model_set: ModelSet, per_tree: PerTree, joint: ModelSet, of_sets: PerTree) -> _Compared:
    results = {name: result for name, (result, _) in per_tree.items()}
    alone = {name: of_trees(result, model_set.loops[name].forest) for name, result in results.items()}
    together = {name: of_trees(result, joint.loops[name].forest) for name, (result, _) in of_sets.items()}
    all_facts, all_notes = [], {}
    for name, (result, warnings) in per_tree.items():
        loop = model_set.loops[name]
        known = facts(loop)
        notes = [Note("from_forest", text) for text in result.info["notes"]]
        notes += [*warnings, *(warning("dependent_rows", text) for text in result.info.get("dependent_rows", ()))]
        if known[loss_column(loop.study)] >= known["constant_loss"]:
            text = (
                f"{name!r} predicts no better than a constant, so its importances mean little. Is it a model of this y?"
            )
            notes.append(Note("no_better_than_constant", text, "warning", name if model_set.several else None))
        all_facts.append(known | {"movable": result.diagnostics["movable"].mean()})
        all_notes[name] = notes
    return _Compared(*_shares(model_set, alone, together, loop.study.sample), results, all_facts, all_notes)


def _notes_by_model(model_set: ModelSet, scored: _Compared) -> Iterator[Note]:
    shares = scored.alone
    for name, audited in model_set.models.items():
        notes = [*audited.notes, *scored.notes[name]]
        if len(lacks := shares.values.index[shares.lacks[name]]):
            notes.append(Note("lacks_features", f"It was not given {listing(lacks)}, which counts as importance 0."))
        if scored.together.shares[name].isna().all():
            notes.append(Note("no_shares", "No value is above 0, so it has no shares to compare."))
        yield from (note.about(name) if model_set.several else note for note in notes)


def _blame_grid(disagreements: pd.DataFrame, without_grid: pd.DataFrame) -> pd.DataFrame:
    key = ["feature", "model_a", "model_b"]
    confirmed = pd.MultiIndex.from_frame(disagreements[key]).isin(list(without_grid[key].itertuples(False)))
    causes = disagreements["cause"]
    return disagreements.assign(cause=causes.where(confirmed | (causes == "missing"), "grid"))


def _grid_effects(agreement: pd.DataFrame, without_grid: pd.DataFrame, forests: pd.DataFrame) -> Iterator[Note]:
    for one, other in combinations(forests.itertuples(), 2):
        a, b = one.Index, other.Index
        if without_grid[a][b] - agreement.fillna(0)[a][b] >= GRID_EFFECT:
            yield warning(
                "grid_effect",
                f"The grid itself sets {a!r} and {b!r} apart: they agree {agreement[a][b]:.2f} under it, but "
                f'{without_grid[a][b]:.2f} under method="matched". A grid follows the trees, whose depth is '
                f"{one.depth:.0f} and {other.depth:.0f}, so that {one.movable:.0%} and {other.movable:.0%} of the rows "
                "can move.",
            )


def paired_losses(names: Sequence[str], baselines: Mapping[str, Baseline], alpha: float) -> pd.DataFrame:
    """Hold each model's loss against the first's, row by row. What cannot be had is NaN."""
    table = pd.DataFrame(np.nan, pd.Index(names, name="model"), COLUMNS)
    first = baselines.get(names[0])
    for name, baseline in baselines.items():
        table.loc[name, "loss"] = baseline.mean_loss
        if first is not None:
            gap = loss_difference(baseline, first)
            table.loc[name, COLUMNS[1:]] = (
                gap.estimate,
                gap.quantile(alpha / 2),
                gap.quantile(1 - alpha / 2),
                gap.p_value,
            )
    return table
