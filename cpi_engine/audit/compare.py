"""Do several models rely on the same features?"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from cpi_engine.audit.comparison import Comparison
from cpi_engine.audit.facts import facts, loss_column, model_facts
from cpi_engine.audit.model_set import Explained, ModelSet, load_models
from cpi_engine.audit.options import AuditOptions
from cpi_engine.audit.shares import Shares
from cpi_engine.engine import NotedImportance
from cpi_engine.errors import CPIError
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.sampling import GridMethod, Matched, Method, choose_method
from cpi_engine.text import listing

# The grid is blamed if two forests agree this much better without it.
GRID_EFFECT = 0.05
PerTree = Mapping[str, NotedImportance]


class NotedComparison(NamedTuple):
    result: Comparison
    notes: list[Note]


class _Scored(NamedTuple):
    """Holds the models' shares and facts, and each model's notes, whichever way they were scored."""

    shares: Shares
    facts: list[dict[str, Any]]
    notes: dict[str, list[Note]]


def compare(models: Mapping[str, Any], X: Any, y: Any, method: str | Method = "matched", **options: Any) -> Comparison:
    """Explain several models with the same rows and loss, and find where they rely on different things.

    `models` maps names to anything that `explain` takes, and `options` are its keywords. X holds the columns of all
    the models. If all are bagged forests, and there is no `cv`, `clusters` or `order`, their values are those of
    `importance` with `method`, and its keywords apply too. Classes are scored by Brier unless `loss` says otherwise.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.compare({"one": model, "same": model}, X, y).disagreements.empty
    True
    """
    return noted_comparison(models, X, y, method, options).result


def noted_comparison(
    models: Mapping[str, Any], X: Any, y: Any, method: str | Method, options: Mapping[str, Any]
) -> NotedComparison:
    """Do the work of `compare`, and keep the notes with their levels."""
    if not isinstance(models, Mapping) or len(models) < 2:
        raise CPIError('Pass two or more models by name, as in {"sklearn": one, "xgboost": other}.')
    chosen = choose_method(method)
    model_set = load_models(models, X, y, AuditOptions.from_keywords(options))
    methods = [chosen, Matched()] if isinstance(chosen, GridMethod) else [chosen]
    per_tree = model_set.run(methods) if model_set.are_all_forests else []
    compared = comparison_of(model_set, model_set.explain(), *per_tree)
    raise_warnings(compared.notes)
    return compared


def comparison_of(
    model_set: ModelSet, explained: Explained, per_tree: PerTree | None = None, matched: PerTree | None = None
) -> NotedComparison:
    """Compare the values `per_tree` if they are given, and else those of the explanations.

    If the first are from a grid, the `matched` ones tell its effect from the forests' own.
    """
    scored = _whole_models(model_set, explained) if per_tree is None else _single_trees(model_set, per_tree)
    shares, values = scored.shares, scored.shares.values
    notes = [*_notes_by_model(model_set, scored), *explained.refusals]
    forests = pd.DataFrame(scored.facts, pd.Index(shares.results, name="model"))
    disagreements = shares.disagreements()
    if matched is not None:
        without_grid = Shares(model_set, {name: result for name, (result, _) in matched.items()}, shares.sample)
        disagreements = _blame_grid(disagreements, without_grid.disagreements())
        notes += _grid_effects(shares.agreement(), without_grid.agreement(), forests)
    explanations = {name: result for name, (result, _) in explained.results.items()}
    verdicts = pd.DataFrame({name: result.to_frame()["verdict"] for name, result in explanations.items()}, dtype=object)
    verdicts = verdicts.reindex(index=values.index, columns=values.columns).astype(object)
    comparison = Comparison(
        verdicts=verdicts.where(verdicts.notna(), None),
        explanations=explanations,
        values=values,
        ranks=values.rank(ascending=False, method="min").astype(int),
        shares=shares.shares,
        agreement=shares.agreement(),
        disagreements=disagreements,
        forests=forests,
        notes=[*texts(notes, "note"), *texts(notes, "warning")],
        results=dict(shares.results),
    )
    return NotedComparison(comparison, notes)


def _whole_models(model_set: ModelSet, explained: Explained) -> _Scored:
    results = {name: result for name, (result, _) in explained.results.items()}
    prepared = next(iter(explained.prepared.values()))
    problem = prepared.problem
    return _Scored(
        Shares(model_set, results, problem.study.sample, problem.structure.groupings, prepared.counted),
        [model_facts(result.info) for result in results.values()],
        {name: notes for name, (_, notes) in explained.results.items()},
    )


def _single_trees(model_set: ModelSet, per_tree: PerTree) -> _Scored:
    results = {name: result for name, (result, _) in per_tree.items()}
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
    return _Scored(Shares(model_set, results, loop.study.sample), all_facts, all_notes)


def _notes_by_model(model_set: ModelSet, scored: _Scored) -> Iterator[Note]:
    shares = scored.shares
    for name, audited in model_set.models.items():
        notes = [*audited.notes, *scored.notes[name]]
        if len(lacks := shares.values.index[shares.lacks[name]]):
            notes.append(Note("lacks_features", f"It was not given {listing(lacks)}, which counts as importance 0."))
        if shares.shares[name].isna().all():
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
