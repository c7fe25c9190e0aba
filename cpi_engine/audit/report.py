"""The audit as one HTML file."""

import dataclasses
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from cpi_engine.audit.compare import PerTree, comparison_of
from cpi_engine.audit.comparison import CAUSES
from cpi_engine.audit.findings import Statement, about_absent_columns, about_agreement, about_model
from cpi_engine.audit.fingerprint import fingerprint
from cpi_engine.audit.model_set import Explained, ModelSet, load_models
from cpi_engine.audit.options import AuditOptions
from cpi_engine.audit.pictures import picture
from cpi_engine.audit.sections import explanation_section, forest_section
from cpi_engine.audit.sweep import THRESHOLDS, Sweep
from cpi_engine.data import as_table
from cpi_engine.engine import versions
from cpi_engine.errors import CPIError, import_extra
from cpi_engine.files import PathLike, replacing, require_writable
from cpi_engine.inference import VERDICTS
from cpi_engine.measures.dependence import dependence
from cpi_engine.measures.explanation import NotedExplanation
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.results import (
    STATUS_MEANINGS,
    Dependence,
    Importance,
    dependence_table,
    describe_loss,
    describe_method,
    format_cell,
)
from cpi_engine.sampling import Grid, GridMethod, Marginal, Matched, Method, choose_method

# How many of X's columns that a model was not given are searched for proxies.
MOST_ABSENT = 30


def report(
    model: Any, X: Any, y: Any, path: PathLike = "report.html", *, method: str | Method = "matched", **options: Any
) -> Path:
    """Write an audit of one model, or of a dict of them by name, as a self-contained HTML file, and return its path.

    A model is anything that `explain` takes, and `options` are its keywords. X may hold columns that no model was
    given, such as a protected one: the report then says whether a model uses a proxy for them.

    Bagged forests also get their marginal, grid and matched importance per tree, to which the keywords of `importance`
    apply. If all models are such, `method` is the one by which they are compared; a configured one also sets its own
    column.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.report(model, X, y, "audit.html").name
    'audit.html'
    """
    jinja2, _ = import_extra("jinja2", "report", "A report"), import_extra("matplotlib", "report", "A report")
    models = model if isinstance(model, Mapping) else {"model": model}
    if not models:
        raise CPIError("There is no model to report on. Pass one, or a dict of them by name.")
    if Path(path).suffix.lower() in (".pdf", ".docx", ".png", ".md", ".json"):
        raise CPIError(
            f"The report is HTML, so {path} is the wrong name. End it in .html; a browser can print it as PDF."
        )
    require_writable(Path(path), *(Path(each) for each in models.values() if isinstance(each, str | Path)))
    chosen = choose_method(method)
    model_set = load_models(models, X, y, AuditOptions.from_keywords(options))
    by_method, sweeps = _per_tree(model_set, {each.name: each for each in (Marginal(), Grid(), Matched(), chosen)})
    explained = model_set.explain()
    compared_by = [chosen.name, "matched"] if isinstance(chosen, GridMethod) else [chosen.name]
    per_tree = [by_method[name] for name in compared_by] if model_set.are_all_forests else []
    comparison, notes = comparison_of(model_set, explained, *per_tree)
    sections = [
        _section(model_set, name, X, explained.results.get(name), by_method, sweeps) for name in model_set.models
    ]
    cautions = _cautions(model_set, explained, notes, sections)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = format_cell
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        sections=sections,
        cautions=texts(cautions, "warning"),
        comparison=comparison,
        remarks=texts(notes, "note"),
        agreement=list(about_agreement(comparison)) if model_set.several else [],
        picture=picture(comparison.plot) if model_set.several else None,
        causes={cause: text for cause, text in CAUSES.items() if cause in set(comparison.disagreements["cause"])},
        statuses=STATUS_MEANINGS,
        meanings=VERDICTS,
        settings=_settings(
            model_set, explained, [next(iter(each.values())).result for each in by_method.values() if each]
        ),
    )
    with replacing(path) as file:
        file.write(page.encode())
    raise_warnings(cautions)
    return Path(path)


def _cautions(
    model_set: ModelSet, explained: Explained, notes: list[Note], sections: list[dict[str, Any]]
) -> list[Note]:
    """List the warnings that open the report. A collapsed grid is told beside the grid's own values."""
    cautions = [note for note in notes if note.level == "warning" and note.code != "collapsed_grid"]
    told = {(note.model, note.code) for note in cautions}  # both loops may have found the same thing
    for name, (_, of_model) in explained.results.items():
        named = [note.about(name) if model_set.several else note for note in of_model]
        cautions += [note for note in named if note.level == "warning" and (note.model, note.code) not in told]
    for section in sections:
        for check in section["checks"]:
            if (check.name, check.outcome) == ("leaves", "FAILED"):
                text = f"Model {section['name']!r} failed the check of its leaves: {check.detail}"
                cautions.append(warning("other_leaves", text))
    return cautions


def _section(
    model_set: ModelSet,
    name: str,
    X: Any,
    explanation: NotedExplanation | None,
    by_method: dict[str, PerTree],
    sweeps: dict[str, Sweep],
) -> dict[str, Any]:
    whole: dict[str, Any] | None = None
    forest, findings = None, list[Statement]()
    if explanation is not None:
        result = explanation.result
        findings += about_model(result)
        whole = explanation_section(explanation) | {"dependence": _dependence(result.dependence), "absent": None}
        if (absent := _absent_columns(model_set, name, X)) is not None:
            findings += about_absent_columns(absent, result)
            whole["absent"] = dependence_table(absent)
    if name in model_set.loops:
        forest = forest_section(
            model_set, name, {method: each[name].result for method, each in by_method.items()}, sweeps[name]
        )
    checks = [check for part in (whole, forest) if part for check in part["checks"]]
    return {"name": name, "findings": findings, "whole": whole, "forest": forest, "checks": checks}


def _per_tree(model_set: ModelSet, methods: dict[str, Method]) -> tuple[dict[str, PerTree], dict[str, Sweep]]:
    """The forests' results by method, and their sweeps, in one pass over the trees."""
    grids = [dataclasses.replace(methods["grid"], threshold=each) for each in THRESHOLDS]  # type: ignore[type-var]
    results = model_set.run([*methods.values(), *grids])
    swept = dict(zip(THRESHOLDS, results[len(methods) :], strict=True))
    sweeps = {
        name: Sweep({threshold: each[name].result for threshold, each in swept.items()}) for name in model_set.loops
    }
    return dict(zip(methods, results, strict=False)), sweeps


def _absent_columns(model_set: ModelSet, name: str, X: Any) -> Dependence | None:
    """What the model's own columns predict of each other column of X."""
    table, options = as_table(X), model_set.options.whole
    if not isinstance(table, pd.DataFrame) or not set(own := list(model_set.models[name].columns)) <= set(
        table.columns
    ):
        return None
    labels = model_set.labels
    keys = labels.columns.values()
    absent = [each for each in table.columns.unique() if isinstance(each, str) and each not in (*own, *keys)]
    rows = {"clusters": labels.clusters, "order": labels.order, "random_state": options.seed}
    found = [
        dependence(table[[*own, each]], features=each, n_jobs=options.n_jobs, **rows) for each in absent[:MOST_ABSENT]
    ]
    if not found:
        return None
    r_squared, stand_ins = (pd.concat([getattr(each, part) for each in found]) for part in ("r_squared", "stand_ins"))
    return Dependence(r_squared=r_squared, stand_ins=stand_ins.reset_index(drop=True), groups={}, pairs=pd.DataFrame())


def _dependence(found: Dependence) -> dict[str, Any]:
    table = dependence_table(found)
    return {"picture": picture(found.plot), "table": table[table["stand_ins"] != ""], "groups": found.groups}


def _settings(model_set: ModelSet, explained: Explained, per_tree: list[Importance]) -> dict[str, str]:
    samples = [
        *(prepared.problem.study.sample for prepared in explained.prepared.values()),
        *(each.study.sample for each in model_set.loops.values()),
    ]
    sample, groups = samples[0], {name: own for name, own in model_set.members.items() if own != [name]}
    settings = {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Data": f"{sample.n_rows:,} {'weighted ' if sample.weighted else ''}rows, {len(model_set.features):,} features",
        "Target": ", ".join(str(target.name) for target in sample.targets),
        "Data fingerprint (SHA-256)": fingerprint(list(model_set.models.values()), model_set.y, sample.weight),
    }
    if per_tree:
        info = per_tree[0].info
        settings["Measure per tree"] = describe_loss(info) + (
            f", random_state={info['random_state']}" if info["n_repeats"] else ""
        )
        settings["Methods per tree"] = "; ".join(describe_method(result.info) for result in per_tree)
    return {
        **settings,
        **{f"Group {name}": ", ".join(members) for name, members in groups.items()},
        **{
            f"Options for {name}": str(each.model.source)
            for name, each in model_set.models.items()
            if str(each.model.source)
        },
        "Versions": ", ".join(f"{name} {version}" for name, version in versions().items()),
    }
