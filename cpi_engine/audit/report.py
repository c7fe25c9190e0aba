"""The audit as one HTML file."""

import dataclasses
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from cpi_engine.audit.accuracy import accuracy_of
from cpi_engine.audit.compare import PerTree, compared_by, comparison_of
from cpi_engine.audit.findings import Statement, about_agreement, about_model, about_segments_and_pairs
from cpi_engine.audit.fingerprint import fingerprint, model_fingerprint
from cpi_engine.audit.model_set import Explained, ModelSet, load_models
from cpi_engine.audit.protected import about_proxies, report_proxies
from cpi_engine.audit.review import Review
from cpi_engine.audit.sections import explanation_section, forest_section, losses_table, picture, proxies_section
from cpi_engine.audit.sweep import THRESHOLDS
from cpi_engine.engine import versions
from cpi_engine.errors import CPIError, import_extra
from cpi_engine.files import PathLike, replacing, require_writable
from cpi_engine.inference import VERDICTS
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.results import (
    CAUSES,
    CAVEAT,
    STATUS_MEANINGS,
    Dependence,
    Importance,
    Sweep,
    describe_loss,
    describe_method,
    format_cell,
    main_table,
    sweep_of,
)
from cpi_engine.sampling import Grid, Marginal, Matched, Method, choose_method

# What a signer needs comes first.
FIRST_TOPICS = ("Accuracy", "Carried by")


@takes(keywords_of("explain", "importance"))
def report(
    model: Any,
    X: Any,
    y: Any,
    path: PathLike = "report.html",
    *,
    protected: Any = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    method: str | Method = "matched",
    **keywords: Any,
) -> Path:
    """Write an audit of one model, or of a dict of them by name, as a self-contained HTML file, and return its path.

    A model is anything that `explain` takes, with its keywords. `protected`, `favourable` and `reference` are as for
    `proxies`. Without the first, the report mentions a proxy that it finds for any column of X that no model was given,
    but never says that there is none.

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
    model_set = load_models(models, X, y, Options.of(report, keywords), protected)
    if reference and not model_set.protected:
        raise CPIError("reference names a level of a protected column. Pass that column as protected= (--protected).")
    review = Review(model_set.protected, favourable, reference, is_named=bool(model_set.protected))
    by_method, sweeps = _per_tree(model_set, {each.name: each for each in (Marginal(), Grid(), Matched(), chosen)})
    explained = model_set.explain()
    methods = compared_by(chosen) if model_set.are_all_forests else []
    comparison, notes = comparison_of(model_set, explained, methods, [by_method[each.name] for each in methods])
    sections = [_section(model_set, name, X, review, explained, by_method, sweeps) for name in model_set.models]
    cautions = _cautions(model_set, explained, notes, sections)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"cell": format_cell, "in_percent": _in_percent}
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        sections=sections,
        cautions=[*texts(cautions, "warning"), *_possible_leaks(model_set, explained)],
        comparison=comparison,
        remarks=texts([note for note in notes if note.code != "missed"], "note"),
        agreement=list(about_agreement(comparison)) if model_set.several else [],
        picture=picture(comparison.plot) if model_set.several else None,
        causes={cause: text for cause, text in CAUSES.items() if cause in set(comparison.disagreements["cause"])},
        losses=losses_table(comparison.losses),
        caveat=CAVEAT,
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


def _in_percent(shares: pd.DataFrame) -> pd.DataFrame:
    return shares.map(lambda cell: f"{cell:.1%}" if isinstance(cell, float) and cell == cell else cell)


def _cautions(
    model_set: ModelSet, explained: Explained, notes: list[Note], sections: list[dict[str, Any]]
) -> list[Note]:
    """List the warnings that open the report. A collapsed grid is told beside the grid's own values."""
    cautions = [note for note in notes if note.level == "warning" and note.code != "collapsed_grid"]
    told = {(note.model, note.code) for note in cautions}  # both loops may have found the same thing
    for name, explanation in explained.results.items():
        named = [note.about(name) if model_set.several else note for note in explanation.notes]
        cautions += [note for note in named if note.level == "warning" and (note.model, note.code) not in told]
    for section in sections:
        for check in section["checks"]:
            if (check.name, check.outcome) == ("leaves", "FAILED"):
                text = f"Model {section['name']!r} failed the check of its leaves: {check.detail}"
                cautions.append(warning("other_leaves", text))
    return cautions


def _possible_leaks(model_set: ModelSet, explained: Explained) -> Iterator[str]:
    for name, (result, *_) in explained.results.items():
        if leak := result.info["possible_leak"]:
            yield f"Possible leak{f' in {name!r}' * model_set.several}. {leak}"


def _section(
    model_set: ModelSet,
    name: str,
    X: Any,
    review: Review,
    explained: Explained,
    by_method: dict[str, PerTree],
    sweeps: dict[str, Sweep],
) -> dict[str, Any]:
    whole: dict[str, Any] | None = None
    forest, findings = None, list[Statement]()
    if (explanation := explained.results.get(name)) is not None:
        result, is_named = explanation.result, review.is_named
        proxies = report_proxies(model_set, explained.prepared[name], X, review)
        found = list(about_model(result, accuracy_of(explanation.baseline, result.info["alpha"])))
        first = [each for each in found if each.topic in FIRST_TOPICS]
        findings = [*first, *about_proxies(proxies, is_named), *found[len(first) :], *about_segments_and_pairs(result)]
        whole = explanation_section(explanation) | {
            "dependence": _dependence(result.dependence),
            "proxies": proxies_section(proxies) if proxies and is_named else None,
        }
    elif model_set.protected:
        raise CPIError(f"Proxies need the whole model's prediction. {explained.refusals[0].text}")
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
        name: sweep_of({threshold: each[name].result for threshold, each in swept.items()}) for name in model_set.loops
    }
    return dict(zip(methods, results, strict=False)), sweeps


def _dependence(found: Dependence) -> dict[str, Any]:
    table = main_table(found)
    return {"picture": picture(found.plot), "table": table[table["stand_ins"] != ""], "groups": found.groups}


def _settings(model_set: ModelSet, explained: Explained, per_tree: list[Importance]) -> dict[str, str]:
    samples = [
        *(prepared.problem.study.sample for prepared in explained.prepared.values()),
        *(each.study.sample for each in model_set.loops.values()),
    ]
    sample, groups = samples[0], {name: own for name, own in model_set.members.items() if own != [name]}
    labels = model_set.labels
    others = [
        values
        for values in (labels.exposure, labels.offset, labels.by, *model_set.protected.values())
        if values is not None
    ]
    settings = {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Data": f"{sample.n_rows:,} {'weighted ' if sample.weighted else ''}rows, {len(model_set.features):,} features",
        "Target": ", ".join(dict.fromkeys(str(target.name) for target in sample.targets)),
        **{
            keyword.capitalize(): str(labels.columns[keyword])
            for keyword in labels.by_keyword
            if keyword in labels.columns
        },
        "Data fingerprint (SHA-256)": fingerprint(list(model_set.models.values()), model_set.y, sample.weight, others),
        **{
            f"Model fingerprint{f' of {name}' * model_set.several} (SHA-256)": model_fingerprint(
                each.model, model_set.y
            )
            for name, each in model_set.models.items()
        },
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
