"""The audit as one HTML file."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from cpi_engine.audit.checks import checks
from cpi_engine.audit.comparison import CAUSES, Comparison
from cpi_engine.audit.findings import about_agreement, about_model
from cpi_engine.audit.fingerprint import fingerprint
from cpi_engine.audit.model_set import ModelSet
from cpi_engine.audit.ranks import ranks
from cpi_engine.errors import CollapsedGridWarning, CPIError, import_extra, warn
from cpi_engine.files import PathLike, replacing, require_writable
from cpi_engine.measures.options import Options
from cpi_engine.plots.canvas import new_figure
from cpi_engine.results import (
    STATUS_MEANINGS,
    TOP,
    Importance,
    describe_loss,
    describe_method,
    format_cell,
    leading,
    plot_results,
)
from cpi_engine.sampling import Grid, GridMethod, Marginal, Matched, Method, choose_method


def report(
    model: Any, X: Any, y: Any, path: PathLike = "report.html", *, method: str | Method = "matched", **options: Any
) -> Path:
    """Write an audit of one model, or of a dict of them by name, as a self-contained HTML file, and return its path.

    It shows marginal, grid and matched importance. `method` is the one by which models are compared; a configured one
    also sets its own column. `options` are the keywords of `importance`, and classes are scored by Brier by default.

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
    chosen, model_set = choose_method(method), ModelSet(models, X, y, Options.from_keywords(options))
    methods = {each.name: each for each in (Marginal(), Grid(), Matched(), chosen)}
    by_method = dict(zip(methods, model_set.run(list(methods.values())), strict=True))
    comparison = Comparison(
        model_set, by_method[chosen.name], by_method["matched"] if isinstance(chosen, GridMethod) else None
    )
    results = {name: {each: by_method[each][name] for each in methods} for name in model_set.loops}
    sections = [_section(model_set, name, results[name]) for name in results]

    cautions = [str(each) for each in comparison._cautions if not isinstance(each, CollapsedGridWarning)]
    cautions += [
        f"Model {section['name']!r} failed the check of its {check.name}: {check.detail}"
        for section in sections
        for check in section["checks"]
        if check.outcome == "FAILED" and check.name != "rows"
    ]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = format_cell
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        sections=sections,
        cautions=cautions,
        comparison=comparison,
        remarks=comparison._remarks,
        agreement=list(about_agreement(comparison)) if model_set.several else [],
        picture=_picture(comparison.plot) if model_set.several else None,
        causes={cause: text for cause, text in CAUSES.items() if cause in set(comparison.disagreements["cause"])},
        statuses=STATUS_MEANINGS,
        method=chosen.name,
        settings=_settings(model_set, next(iter(results.values())), y),
    )
    with replacing(path) as file:
        file.write(page.encode())
    for message in cautions:
        warn(message)
    return Path(path)


def _section(model_set: ModelSet, name: str, results: dict[str, Importance]) -> dict[str, Any]:
    marginal, grid, matched = results["marginal"], results["grid"], results["matched"]
    columns = {}
    for method, result in results.items():
        tests = result._inference()
        bounds = tests[["ci_low", "ci_high"]].map(lambda bound: format_cell(float(f"{bound:.3g}")))
        columns[method] = result.values
        columns[f"{method}: 95% interval"] = (bounds["ci_low"] + " to " + bounds["ci_high"]).mask(
            result._collapsed, "-"
        )
        if result is matched:
            columns["matched: adjusted p"] = tests["p_adjusted"].map(_p_value)
        if result is not marginal:
            columns[f"{method}: status"] = result.diagnostics["status"]
    with model_set.about(name):
        checked = checks(model_set.models[name], model_set.loops[name])
    return {
        "name": name,
        "findings": list(about_model(marginal, grid, matched)),
        "table": pd.DataFrame(columns).loc[leading(matched.values, None)],
        "ranks": ranks(model_set.loops[name], results).loc[leading(matched.values, None)],
        "together": _picture(lambda ax: plot_results(results, ax, TOP)),
        "matched": _picture(partial(matched.plot, interval="confidence")),
        "conditioning": _picture(partial(grid.plot, "conditioning")),
        "checks": checked,
    }


def _p_value(p: float) -> str:
    return "-" if p != p else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _settings(model_set: ModelSet, results: dict[str, Importance], y: Any) -> dict[str, str]:
    sample, info = next(iter(model_set.loops.values())).study.sample, results["matched"].info
    rows = "weighted rows" if info["weighted"] else "rows"
    groups = {name: ", ".join(columns) for name, columns in model_set.members.items() if columns != [name]}
    return {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Data": f"{info['n_rows']:,} {rows}, {len(model_set.features):,} features",
        "Target": ", ".join(str(target.name) for target in sample.targets),
        "Data fingerprint (SHA-256)": fingerprint(list(model_set.models.values()), y, sample.weight),
        "Measure": describe_loss(info) + (f", random_state={info['random_state']}" if info["n_repeats"] else ""),
        "Methods": "; ".join(describe_method(result.info) for result in results.values()),
        **{f"Group {name}": members for name, members in groups.items()},
        **{f"Options for {name}": str(each.source) for name, each in model_set.models.items() if str(each.source)},
        "Versions": ", ".join(f"{name} {version}" for name, version in info["versions"].items()),
    }


def _picture(draw: Callable[..., Any]) -> dict[str, Any]:
    """An image, so that nothing in it can run. The browser sets its text, in any script that it has a font for."""
    from matplotlib import rc_context

    figure, svg = new_figure(), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return {"source": source, "width": round(figure.get_figwidth() * 96)}
