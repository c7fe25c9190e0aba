"""The commands. Each imports the engine when it runs, so that --help is quick."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import cpi_engine as cpi
from cpi_engine.cli.messages import CHECK_FAILED, announcing_compilation, say
from cpi_engine.cli.options import (
    Command,
    Commands,
    DataFile,
    DataFlags,
    Favourable,
    FileFlags,
    KeywordFlags,
    MethodFlags,
    MethodName,
    ModelFile,
    ModelFiles,
    ModelFlags,
    OptionalMethodName,
    OutputFlags,
    PerRow,
    Protected,
    Reference,
    SharedData,
    flags_of,
    with_flag_groups,
)
from cpi_engine.errors import CPIError
from cpi_engine.files import require_writable
from cpi_engine.keywords import require_level
from cpi_engine.text import printable

app = Typer(cls=Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command(cls=Command)(with_flag_groups(function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cpi-engine {cpi.__version__}")
        raise Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Which features does a model need, when features are correlated?"""


@command
def explain(
    model_file: ModelFile,
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    flags: Annotated[KeywordFlags, flags_of("explain")],
    writing: OutputFlags,
    per_row: PerRow = False,
    plot_kind: Annotated[
        str, Option(metavar="KIND", help="bar, dot, shares, marginal, effects, dependence, segments or interactions.")
    ] = "bar",
) -> None:
    """Say which features any model's prediction needs. DATA is a bagged forest's training data, or else say --held-out
    or --cv."""
    from cpi_engine.cli.arguments import keywords_given
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.cli.outputs import Outputs
    from cpi_engine.results import EXPLANATION_KINDS, require_kind

    outputs = Outputs(writing, model_file, data_file, loading.in_bag)
    require_kind(plot_kind, EXPLANATION_KINDS)
    if (needed := {"segments": "by", "interactions": "interactions"}.get(plot_kind)) and not flags.given.get(needed):
        raise CPIError(f"--plot-kind {plot_kind} needs --{needed}.")
    model = OpenedModel(model_file, loading, any_kind=True)
    table = Table(data_file, data, model.expected, flags, loading.fit_weight)
    with announcing_compilation():
        result = cpi.explain(model.source(table), table.X, table.y, per_row=per_row, **keywords_given(flags, table))
    outputs.write(result, partial(result.plot, plot_kind))


@command
def contributions(
    model_file: ModelFile,
    data_file: DataFile,
    data: FileFlags,
    loading: Annotated[ModelFlags, ["trust", "adapter", "option"]],
    flags: Annotated[KeywordFlags, flags_of("contributions")],
    writing: OutputFlags,
    rows: Annotated[
        str | None, Option(metavar="1,5", help="The rows of DATA to explain, from 1. Default: all.")
    ] = None,
    background: Annotated[Path | None, Option(metavar="FILE", help="The rows to compare with. Default: DATA.")] = None,
    output_class: Annotated[
        str | None, Option(metavar="C", help="The class or target. Of two classes: the last.")
    ] = None,
    each_column: Annotated[bool, Option("--each-column", help="Do not group related columns.")] = False,
) -> None:
    """Split each row's prediction among groups of related columns. It needs no y."""
    from cpi_engine.cli.arguments import keywords_given, rows_named
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.cli.outputs import Outputs

    outputs = Outputs(writing, model_file, data_file, background)
    model = OpenedModel(model_file, loading, any_kind=True)
    table = Table(data_file, data, model.expected, flags)
    X, keywords = rows_named(rows, table), keywords_given(flags, table)
    if each_column:
        keywords.setdefault("groups", None)
    compared = Table(background, data, model.expected).X if background else table.X if len(X) < len(table.X) else None
    with announcing_compilation():
        result = cpi.contributions(model.source(table), X, background=compared, output=output_class, **keywords)
    outputs.write(result, result.plot)


@command
def importance(
    model_file: ModelFile,
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    flags: Annotated[KeywordFlags, flags_of("importance")],
    writing: OutputFlags,
    method: OptionalMethodName = None,
    inference: Annotated[bool, Option("--inference", help="Add intervals and p-values.")] = False,
    alpha: Annotated[float, Option(help="The intervals' level is 1 - alpha.")] = 0.05,
    per_row: PerRow = False,
    plot_kind: Annotated[str, Option(metavar="KIND", help="bar, dot, box, rank or conditioning.")] = "bar",
) -> None:
    """Compute the published importance of a forest's single trees. DATA is the training data in its original order."""
    from cpi_engine.cli.arguments import configured_method, keywords_given, refuse_flags
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.cli.outputs import Outputs
    from cpi_engine.engine import MEASURES
    from cpi_engine.results import IMPORTANCE_KINDS, by_label, importance_page, require_kind, structure_outputs

    outputs = Outputs(writing, model_file, data_file, loading.in_bag)
    require_kind(plot_kind, IMPORTANCE_KINDS)
    require_level(alpha)
    if method is None and any(value is not None for value in vars(settings).values()):
        method = "grid"
    if method and (measure := method.replace("-", "_")) in ("structure", *MEASURES):
        unused = {"inference": inference, "per_row": per_row, "plot": writing.plot, **vars(settings), **flags.given}
        refuse_flags(method, unused, but=("features", "group", "n_jobs", "progress"))
        model = OpenedModel.of_separate_trees(model_file, loading)
        table = Table(data_file, data, model.known, flags, loading.fit_weight)
        units = {name: keywords_given(flags, table).get(name) for name in ("features", "groups")}
        with announcing_compilation():
            measures = cpi.structure_importance(model.trained_on(table), table.X, table.y, **units)
        outputs.write_one_of(*structure_outputs(measures, "mdi" if measure == "structure" else measure))
        return
    chosen = None if method is None else configured_method(method, settings)
    model = OpenedModel.of_separate_trees(model_file, loading)
    table = Table(data_file, data, model.known, flags, loading.fit_weight)
    with announcing_compilation():
        forest, keywords = model.for_rows(table, flags), keywords_given(flags, table)
        result = cpi.importance(forest, table.X, table.y, chosen, per_row=per_row or inference, **keywords)
    ranked, content = result.to_frame(), result.__getstate__()
    if inference:
        tests = result.inference(alpha)
        others = ranked.drop(columns=tests, errors="ignore")
        ranked = ranked[["importance"]].join(tests.drop(columns="importance")).join(others)
        content["inference"] = by_label(tests)  # for other readers, since a loaded result computes its own
    outputs.draw(partial(result.plot, plot_kind))
    outputs.write_one_of(importance_page(ranked, result.info), ranked, content)


@command
def dependence(
    data_file: DataFile,
    data: FileFlags,
    flags: Annotated[KeywordFlags, flags_of("dependence")],
    writing: OutputFlags,
    without: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to leave out, such as y or an identifier.")
    ] = None,
) -> None:
    """Say how well the other columns predict each, which ones do, and which form groups. It needs no model."""
    from cpi_engine.cli.arguments import columns_named
    from cpi_engine.cli.inputs import whole_table
    from cpi_engine.cli.outputs import Outputs

    outputs = Outputs(writing, data_file)
    table = whole_table(data_file, data)
    labels = {keyword: columns_named([name], table)[0] for keyword, (_, name) in flags.columns.items()}
    table = table.drop(columns=[each for each in columns_named(without, table) if each not in labels.values()])
    features = columns_named(flags.given.get("features"), table) or None
    with announcing_compilation():
        result = cpi.dependence(table, **flags.given | labels | {"features": features})
    outputs.write(result, result.plot)


@command
def select(
    model_file: Annotated[
        Path, Argument(metavar="MODEL", help="An estimator's pickle or skops file, or CatBoost's.", show_default=False)
    ],
    data_file: DataFile,
    data: DataFlags,
    loading: Annotated[ModelFlags, ["trust"]],
    flags: Annotated[KeywordFlags, flags_of("select")],
    writing: OutputFlags,
    tolerance: Annotated[
        float, Option(metavar="SHARE", help="How much of the model's advantage over a constant may be lost.")
    ] = 0.01,
    keep: Annotated[list[str] | None, Option(metavar="A,B", help="Columns that must stay; may be repeated.")] = None,
) -> None:
    """Say which features can be dropped, all together, and what that costs on new rows."""
    from cpi_engine.cli.arguments import keywords_given, names_given
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.cli.outputs import Outputs
    from cpi_engine.models import refittable

    outputs = Outputs(writing, model_file, data_file)
    model = OpenedModel(model_file, loading, any_kind=True)
    refittable(model.opened.model)
    table = Table(data_file, data, model.expected, flags)
    kept, keywords = names_given(keep, table.frame), keywords_given(flags, table)
    with announcing_compilation():
        result = cpi.select(model.opened, table.X, table.y, tolerance=tolerance, keep=kept, **keywords)
    outputs.write(result, result.plot)


@command
def proxies(
    model_file: ModelFile,
    data_file: DataFile,
    data: FileFlags,
    loading: Annotated[ModelFlags, ["trust", "adapter", "option"]],
    flags: Annotated[KeywordFlags, flags_of("proxies")],
    writing: OutputFlags,
    protected: Protected = None,
    favourable: Favourable = None,
    reference: Reference = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column of y, for the error rates.")] = None,
    plot_kind: Annotated[str, Option(metavar="KIND", help="outcomes or carriers.")] = "outcomes",
) -> None:
    """Say whether a model's inputs give away protected columns, and how its predictions differ by them."""
    from cpi_engine.cli.arguments import keywords_given, protected_in, references_given
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.cli.outputs import Outputs
    from cpi_engine.results import PROXIES_KINDS, require_kind

    outputs = Outputs(writing, model_file, data_file)
    require_kind(plot_kind, PROXIES_KINDS)
    if not protected:
        raise CPIError("Name the protected columns, as in --protected sex,age.")
    model = OpenedModel(model_file, loading, any_kind=True)
    reading = DataFlags(**vars(data), target=[target]) if target else data
    table = Table(data_file, reading, model.expected, flags, complete=False, protected=protected)
    keywords = keywords_given(flags, table)
    keywords |= {"y": table.y, "favourable": favourable, "reference": references_given(reference)}
    with announcing_compilation():
        result = cpi.proxies(model.source(table), table.X, protected_in(protected, table), **keywords)
    outputs.write(result, partial(result.plot, plot_kind))


@command
def sweep(
    model_file: ModelFile,
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    flags: Annotated[KeywordFlags, flags_of("importance")],
    writing: OutputFlags,
    method: MethodName = "grid",
    thresholds: Annotated[
        str | None, Option(metavar="A,B", help="Default: five, from 1 to 0.8.", rich_help_panel="Method")
    ] = None,
) -> None:
    """Compute the grid's importance from marginal (threshold 1) to partial."""
    from cpi_engine.audit.sweep import THRESHOLDS
    from cpi_engine.cli.arguments import configured_method, keywords_given
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.cli.outputs import Outputs

    outputs = Outputs(writing, model_file, data_file, loading.in_bag)
    if settings.threshold is not None:
        raise CPIError("A sweep takes several thresholds. Use --thresholds, as in --thresholds 1,0.95,0.8.")
    try:
        levels = THRESHOLDS if thresholds is None else [float(each) for each in thresholds.split(",")]
    except ValueError:
        raise CPIError(f"--thresholds takes numbers with commas, such as 1,0.95,0.8, not {thresholds!r}.") from None
    chosen, model = configured_method(method, settings), OpenedModel.of_separate_trees(model_file, loading)
    table = Table(data_file, data, model.known, flags, loading.fit_weight)
    with announcing_compilation():
        forest, keywords = model.for_rows(table, flags), keywords_given(flags, table)
        result = cpi.threshold_sweep(forest, table.X, table.y, levels, method=chosen, **keywords)
    outputs.write(result, result.plot)


@command
def compare(
    model_files: ModelFiles,
    data_file: SharedData,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    flags: Annotated[KeywordFlags, flags_of("explain", "importance")],
    writing: OutputFlags,
    method: MethodName = "matched",
    min_agreement: Annotated[
        float | None, Option(metavar="SHARE", help="Exit with 1 if two models agree less than this, from 0 to 1.")
    ] = None,
    max_loss_increase: Annotated[
        float | None,
        Option(metavar="SHARE", help="Exit with 1 if a model's loss lies more than this share above the first's."),
    ] = None,
    per_row: PerRow = False,
) -> None:
    """Compare several models' importance on the same rows, and say where and why they differ."""
    from cpi_engine.cli.arguments import configured_method, keywords_given
    from cpi_engine.cli.inputs import named_paths, open_models
    from cpi_engine.cli.outputs import Outputs

    paths, chosen = named_paths(model_files), configured_method(method, settings)
    outputs = Outputs(writing, *paths.values(), data_file, loading.in_bag)
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise CPIError(f"--min-agreement must be from 0 to 1, such as 0.8, not {min_agreement:g}.")
    if max_loss_increase is not None and not abs(max_loss_increase) <= 1:
        raise CPIError(f"--max-loss-increase must be a share up to 1, such as 0.05, not {max_loss_increase:g}.")
    if len(paths) < 2:
        raise CPIError("A comparison needs two or more models. For one, use cpi explain or cpi report.")
    sources, table = open_models(paths, loading, data_file, data, flags)
    with announcing_compilation():
        result = cpi.compare(sources, table.X, table.y, chosen, per_row=per_row, **keywords_given(flags, table))
    outputs.write(result, result.plot)
    failures = [*_agreeing_less(result, min_agreement), *_losing_more(result, max_loss_increase)]
    for failure in failures:
        say(f"Failed: {failure}")
    if failures:
        raise Exit(CHECK_FAILED)


def _agreeing_less(comparison: "cpi.Comparison", least: float | None) -> Iterator[str]:
    from cpi_engine.results import pairs_of

    for a, b, value in pairs_of(comparison):
        if least is not None and not value >= least:
            yield f"{a!r} and {b!r} agree {value:.3f}, and --min-agreement asks for {least:g}."


def _losing_more(comparison: "cpi.Comparison", most: float | None) -> Iterator[str]:
    from cpi_engine.results import loss_increases

    first = comparison.losses.index[0]
    for name, increase in loss_increases(comparison)["difference"][1:].items():
        if most is not None and not increase <= most:
            gap = f"lies {increase:.1%} above" if increase == increase else "cannot be held against"
            yield f"the loss of {name!r} {gap} that of {first!r}, and --max-loss-increase allows {most:.1%}."


@command
def report(
    model_files: ModelFiles,
    data_file: SharedData,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    flags: Annotated[KeywordFlags, flags_of("explain", "importance")],
    protected: Protected = None,
    favourable: Favourable = None,
    reference: Reference = None,
    method: MethodName = "matched",
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")] = Path("report.html"),
) -> None:
    """Write an audit of one or more models as a self-contained HTML file."""
    from cpi_engine.cli.arguments import configured_method, keywords_given, protected_in, references_given
    from cpi_engine.cli.inputs import named_paths, open_models

    paths, chosen = named_paths(model_files), configured_method(method, settings)
    require_writable(output, *paths.values(), data_file, loading.in_bag)
    sources, table = open_models(paths, loading, data_file, data, flags, every_column=True, protected=protected)
    columns, keywords = protected_in(protected, table), keywords_given(flags, table)
    keywords |= {"favourable": favourable, "reference": references_given(reference)}
    with announcing_compilation():
        cpi.report(sources, table.X, table.y, output, protected=columns, method=chosen, **keywords)
    say(f"Wrote {output}.")


@command
def convert(
    model_file: ModelFile,
    output: Annotated[Path, Argument(metavar="OUT", help="The forest file to write.", show_default=False)],
    data: DataFlags,
    loading: ModelFlags,
    data_file: Annotated[Path | None, Option("--data", metavar="DATA", help="The training data, to check.")] = None,
) -> None:
    """Save a model as a forest file, which holds no pickle and needs no backend."""
    from cpi_engine.cli.inputs import OpenedModel, Table

    require_writable(output, model_file, data_file, loading.in_bag)
    model = OpenedModel(model_file, loading)
    if data_file is None:
        forest = model.alone()
    else:
        table = Table(data_file, data, model.known, fit_weight=loading.fit_weight)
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


@command
def check(model_file: ModelFile, data_file: DataFile, data: DataFlags, loading: ModelFlags) -> None:
    """Compare our leaves and predictions with the library's own on DATA, the training data, and verify any bags."""
    from cpi_engine.cli.inputs import OpenedModel, Table
    from cpi_engine.models import inspect_model
    from cpi_engine.results import wrap

    model = OpenedModel(model_file, loading)
    table = Table(data_file, data, model.known, fit_weight=loading.fit_weight)
    with announcing_compilation():
        findings = inspect_model(model.source(table), table.X, table.y)
    for finding in findings:
        print(wrap(f"{finding.outcome:<8}{finding.name}: {finding.detail}"))
    if any(finding.outcome == "FAILED" for finding in findings):
        raise Exit(CHECK_FAILED)


@command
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
