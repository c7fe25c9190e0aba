"""The commands. Each imports the engine when it runs, so that --help is quick."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import cpi_engine as cpi
from cpi_engine.cli import audits, proxies, select
from cpi_engine.cli.messages import CHECK_FAILED, announcing_compilation, say
from cpi_engine.cli.options import (
    CLUSTERS_HELP,
    ORDER_HELP,
    Command,
    Commands,
    DataFile,
    DataFlags,
    ExplainFlags,
    FileFlags,
    MethodFlags,
    ModelFile,
    ModelFlags,
    OptionalMethodName,
    OutputFile,
    OutputFormat,
    PlotFile,
    RowFlags,
    ScoringFlags,
    with_flag_groups,
)
from cpi_engine.cli.outputs import Format, as_csv, as_json, emit, require_plottable, save_plot
from cpi_engine.errors import CPIError
from cpi_engine.files import require_writable
from cpi_engine.text import printable

app = Typer(cls=Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cpi-engine {cpi.__version__}")
        raise Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Which features does a model need, when features are correlated?"""


@app.command(cls=Command)
@with_flag_groups
def explain(
    model_file: ModelFile,
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    rows: RowFlags,
    flags: ExplainFlags,
    per_row: Annotated[bool, Option("--per-row", help="Keep each row's contribution, for --format json.")] = False,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
    plot_kind: Annotated[
        str, Option(metavar="KIND", help="bar, dot, marginal, effects, dependence, segments or interactions.")
    ] = "bar",
) -> None:
    """Say which features any model's prediction needs. DATA is a bagged forest's training data, or else say --held-out
    or --cv."""
    from cpi_engine.cli.arguments import explain_arguments
    from cpi_engine.cli.inputs import Model, Table
    from cpi_engine.results import EXPLANATION_KINDS, explanation_json, page_of, require_kind

    require_writable(output, model_file, data_file, loading.in_bag)
    require_plottable(plot, output, model_file, data_file, loading.in_bag)
    require_kind(plot_kind, EXPLANATION_KINDS)
    if (plot_kind == "segments" and not flags.by) or (plot_kind == "interactions" and not flags.interactions):
        raise CPIError("--plot-kind segments needs --by, and --plot-kind interactions needs --interactions.")
    model = Model(model_file, loading, any_kind=True)
    table = Table(
        data_file,
        data,
        model.expected,
        [rows.weight, loading.fit_weight, *flags.other_columns],
        clusters=flags.clusters,
    )
    with announcing_compilation():
        result = cpi.explain(
            model.source(table), table.X, table.y, per_row=per_row, **explain_arguments(rows, flags, table)
        )
    save_plot(partial(result.plot, plot_kind), plot)
    if form is Format.table:
        # Warnings have gone to stderr. A file keeps them too.
        emit(page_of(result, warnings=output is not None).text() + "\n", output)
    else:
        emit(as_csv(result.to_frame()) if form is Format.csv else explanation_json(result), output)


@app.command(cls=Command)
@with_flag_groups
def importance(
    model_file: ModelFile,
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    scoring: ScoringFlags,
    method: OptionalMethodName = None,
    inference: Annotated[bool, Option("--inference", help="Add intervals and p-values.")] = False,
    alpha: Annotated[float, Option(help="The intervals' level is 1 - alpha.")] = 0.05,
    per_row: Annotated[bool, Option("--per-row", help="Keep each row's contribution, for --format json.")] = False,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
    plot_kind: Annotated[str, Option(metavar="KIND", help="bar, dot, box, rank or conditioning.")] = "bar",
) -> None:
    """Compute the published importance of a forest's single trees. DATA is the training data in its original order."""
    from cpi_engine.cli.arguments import configured_method, refuse_flags, scoring_arguments
    from cpi_engine.cli.inputs import Model, Table
    from cpi_engine.engine import MEASURES
    from cpi_engine.inference import require_level
    from cpi_engine.results import as_text, importance_json, require_kind

    require_writable(output, model_file, data_file, loading.in_bag)
    require_plottable(plot, output, model_file, data_file, loading.in_bag)
    require_kind(plot_kind)
    require_level(alpha)
    if method is None and any(value is not None for value in vars(settings).values()):
        method = "grid"
    if method and (measure := method.replace("-", "_")) in ("structure", *MEASURES):
        unused = {"inference": inference, "per_row": per_row, "plot": plot, **vars(settings), **vars(scoring)}
        refuse_flags(method, unused, but=("features", "group", "n_jobs", "progress"))
        model = Model.of_separate_trees(model_file, loading)
        table = Table(data_file, data, model.known, [loading.fit_weight])
        emit(_structure(model.trained_on(table), table, scoring, measure, form), output)
        return
    chosen = None if method is None else configured_method(method, settings)
    model = Model.of_separate_trees(model_file, loading)
    table = Table(data_file, data, model.known, [scoring.weight, loading.fit_weight])
    with announcing_compilation():
        forest = model.for_rows(table, scoring.held_out)
        arguments = scoring_arguments(scoring, table)
        result = cpi.importance(forest, table.X, table.y, chosen, per_row=per_row or inference, **arguments)
    ranked, tests = result.to_frame(), result.inference(alpha) if inference else None
    if tests is not None:
        ranked = (
            ranked[["importance"]]
            .join(tests.drop(columns="importance"))
            .join(ranked.drop(columns=tests, errors="ignore"))
        )
    save_plot(partial(result.plot, plot_kind), plot)
    if form is Format.table:
        # Warnings have gone to stderr. A file keeps them too.
        emit(as_text(ranked, result.info | ({} if output else {"warnings": []})) + "\n", output)
    else:
        emit(as_csv(ranked) if form is Format.csv else importance_json(result, tests), output)


@app.command(cls=Command)
@with_flag_groups
def dependence(
    data_file: DataFile,
    data: FileFlags,
    features: Annotated[
        list[str] | None, Option("--features", "--feature", metavar="A,B", help="Only for these columns.")
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to leave out, such as y or an identifier.")
    ] = None,
    clusters: Annotated[str | None, Option(metavar="COLUMN", help=CLUSTERS_HELP)] = None,
    order: Annotated[str | None, Option(metavar="COLUMN", help=ORDER_HELP)] = None,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
) -> None:
    """Say how well the other columns predict each, which ones do, and which form groups. It needs no model."""
    from cpi_engine.cli.arguments import columns_named
    from cpi_engine.cli.inputs import whole_table
    from cpi_engine.results import dependence_json, dependence_table

    require_writable(output, data_file)
    require_plottable(plot, output, data_file)
    table = whole_table(data_file, data)
    keys: dict[str, Any] = {
        name: columns_named([given], table)[0] for name, given in (("clusters", clusters), ("order", order)) if given
    }
    table = table.drop(columns=[each for each in columns_named(without, table) if each not in keys.values()])
    with announcing_compilation():
        found = cpi.dependence(table, features=columns_named(features, table) or None, **keys)
    save_plot(found.plot, plot)
    if form is Format.json:
        emit(dependence_json(found), output)
    else:
        emit(as_csv(dependence_table(found)) if form is Format.csv else f"{found}\n", output)


def _structure(forest: Any, table: Any, scoring: ScoringFlags, measure: str, form: Format) -> str:
    from cpi_engine.cli.arguments import scoring_arguments
    from cpi_engine.results import Page

    asked, measure = scoring_arguments(scoring, table), "mdi" if measure == "structure" else measure
    with announcing_compilation():
        found = cpi.structure_importance(forest, table.X, table.y, features=asked["features"], groups=asked["groups"])
    values = found[measure].sort_values(ascending=measure == "minimal_depth", kind="stable").rename("importance")
    if form is Format.table:
        notes = ["A lower minimal_depth is more important."]
        return (
            Page(
                f"Importance from the trees' splits, in the order of {measure}", {"": found.loc[values.index]}, notes
            ).text()
            + "\n"
        )
    return (
        as_csv(values.to_frame().join(found))
        if form is Format.csv
        else as_json("cpi-structure", values=values, measures=found)
    )


app.command(cls=Command)(with_flag_groups(select.select, without=select.FLAGS_OF_OTHERS))
app.command(cls=Command)(with_flag_groups(proxies.proxies, without=proxies.FLAGS_OF_OTHERS))
for command in (audits.sweep, audits.compare, audits.report):
    app.command(cls=Command)(with_flag_groups(command))


@app.command(cls=Command)
@with_flag_groups
def convert(
    model_file: ModelFile,
    output: Annotated[Path, Argument(metavar="OUT", help="The forest file to write.", show_default=False)],
    data: DataFlags,
    loading: ModelFlags,
    data_file: Annotated[Path | None, Option("--data", metavar="DATA", help="The training data, to check.")] = None,
) -> None:
    """Save a model as a forest file, which holds no pickle and needs no backend."""
    from cpi_engine.cli.inputs import Model, Table

    require_writable(output, model_file, data_file, loading.in_bag)
    model = Model(model_file, loading)
    if data_file is None:
        forest = model.alone()
    else:
        table = Table(data_file, data, model.known, [loading.fit_weight])
        with announcing_compilation():
            forest = model.checked_against(table)
    names = (data.target or []) * (len(forest.targets) if forest.targets[0].quantile else 1)
    if len(names) == len(forest.targets):
        named = zip(names, forest.targets, strict=True)
        forest = forest.replace(targets=[replace(target, name=name) for name, target in named])
    if (first := forest.targets[0]).task == "survival":
        forest = forest.replace(targets=[replace(first, name=data.time or first.name, event=data.event or first.event)])
    forest.save(output)
    if forest.is_boosted:
        trees = "boosted trees, for cpi explain"
    elif forest.in_bag is None:
        trees = "trees without bags, so only held-out rows can be scored"
    else:
        trees = "trees with their bags"
    say(f"Wrote {output}: {len(forest.trees)} {trees}.")


@app.command(cls=Command)
@with_flag_groups
def check(model_file: ModelFile, data_file: DataFile, data: DataFlags, loading: ModelFlags) -> None:
    """Compare our leaves and predictions with the library's own on DATA, the training data, and verify any bags."""
    from cpi_engine.cli.inputs import Model, Table
    from cpi_engine.models import inspect_model
    from cpi_engine.results import wrap

    model = Model(model_file, loading)
    table = Table(data_file, data, model.known, [loading.fit_weight])
    with announcing_compilation():
        findings = inspect_model(model.source(table), table.X, table.y)
    for finding in findings:
        print(wrap(f"{finding.outcome:<8}{finding.name}: {finding.detail}"))
    if any(finding.outcome == "FAILED" for finding in findings):
        raise Exit(CHECK_FAILED)


@app.command(cls=Command)
def adapters() -> None:
    """List the installed adapters, and any plugin that failed to load."""
    from cpi_engine.models import registry

    found = registry()
    rows: list[tuple[str, str, str]] = list(found.readers)
    rows += [(name, "FAILED", error) for name, error in found.failures.items()]
    rows.insert(0, ("adapter", "package", "reads"))
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, package, text in rows:
        print(printable(f"{name:<{first}}  {package:<{second}}  {text}"))
