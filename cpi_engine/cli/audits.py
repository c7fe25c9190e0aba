"""The commands that compute several results at once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import cpi_engine as cpi
from cpi_engine.cli.messages import CHECK_FAILED, announcing_compilation, say
from cpi_engine.cli.options import (
    DataFile,
    DataFlags,
    ExplainFlags,
    MethodFlags,
    MethodName,
    ModelFile,
    ModelFlags,
    OutputFile,
    OutputFormat,
    PlotFile,
    Protected,
    ScoringFlags,
)
from cpi_engine.cli.outputs import Format, as_csv, as_json, emit, require_plottable, save_plot
from cpi_engine.errors import CPIError
from cpi_engine.files import require_writable

ModelFiles = Annotated[
    list[str], Argument(metavar="MODEL...", help="Saved models, each as PATH or NAME=PATH.", show_default=False)
]
SharedData = Annotated[
    Path, Option("--data", metavar="DATA", help="A table with the columns of all the models.", show_default=False)
]


def sweep(
    model_file: ModelFile,
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    scoring: ScoringFlags,
    method: MethodName = "grid",
    thresholds: Annotated[
        str | None, Option(metavar="A,B", help="Default: five, from 1 to 0.8.", rich_help_panel="Method")
    ] = None,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
) -> None:
    """Compute the grid's importance from marginal (threshold 1) to partial."""
    from cpi_engine.audit.sweep import THRESHOLDS
    from cpi_engine.cli.arguments import configured_method, scoring_arguments
    from cpi_engine.cli.inputs import Model, Table

    require_writable(output, model_file, data_file, loading.in_bag)
    require_plottable(plot, output, model_file, data_file, loading.in_bag)
    if settings.threshold is not None:
        raise CPIError("A sweep takes several thresholds. Use --thresholds, as in --thresholds 1,0.95,0.8.")
    try:
        levels = THRESHOLDS if thresholds is None else [float(each) for each in thresholds.split(",")]
    except ValueError:
        raise CPIError(f"--thresholds takes numbers with commas, such as 1,0.95,0.8, not {thresholds!r}.") from None
    chosen, model = configured_method(method, settings), Model.of_separate_trees(model_file, loading)
    table = Table(data_file, data, model.known, [scoring.weight, loading.fit_weight])
    with announcing_compilation():
        forest = model.for_rows(table, scoring.held_out)
        found = cpi.threshold_sweep(
            forest, table.X, table.y, levels, method=chosen, **scoring_arguments(scoring, table)
        )
    save_plot(found.plot, plot)
    if form is Format.json:
        parts = {name: getattr(found, name) for name in ("values", "ranks", "movable", "collapses_at")}
        emit(as_json("cpi-sweep", **parts, info={each: result.info for each, result in found.results.items()}), output)
    else:
        emit(as_csv(found.values) if form is Format.csv else f"{found}\n", output)


def compare(
    model_files: ModelFiles,
    data_file: SharedData,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    scoring: ScoringFlags,
    whole: ExplainFlags,
    method: MethodName = "matched",
    min_agreement: Annotated[
        float | None, Option(metavar="SHARE", help="Exit with 1 if two models agree less than this, from 0 to 1.")
    ] = None,
    max_loss_increase: Annotated[
        float | None,
        Option(metavar="SHARE", help="Exit with 1 if a model's loss lies more than this share above the first's."),
    ] = None,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
) -> None:
    """Compare several models' importance on the same rows, and say where and why they differ."""
    from cpi_engine.audit.compare import noted_comparison
    from cpi_engine.audit.comparison import comparison_page
    from cpi_engine.cli.arguments import audit_arguments, configured_method
    from cpi_engine.cli.several import named_paths, open_models
    from cpi_engine.notes import texts

    paths, chosen = named_paths(model_files), configured_method(method, settings)
    require_writable(output, *paths.values(), data_file, loading.in_bag)
    require_plottable(plot, output, *paths.values(), data_file, loading.in_bag)
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise CPIError(f"--min-agreement must be from 0 to 1, such as 0.8, not {min_agreement:g}.")
    if max_loss_increase is not None and not abs(max_loss_increase) <= 1:
        raise CPIError(f"--max-loss-increase must be a share up to 1, such as 0.05, not {max_loss_increase:g}.")
    if len(paths) < 2:
        raise CPIError("A comparison needs two or more models. For one, use cpi explain or cpi report.")
    sources, table = open_models(paths, loading, data_file, data, scoring.weight, whole)
    with announcing_compilation():
        found, notes = noted_comparison(sources, table.X, table.y, chosen, audit_arguments(scoring, whole, table))
    save_plot(found.plot, plot)
    if form is Format.json:
        parts = {
            name: getattr(found, name)
            for name in ("values", "verdicts", "ranks", "losses", "sets", "agreement", "forests", "notes")
        }
        parts["disagreements"] = found.disagreements.to_dict("records")
        emit(as_json("cpi-comparison", **parts, info={name: each.info for name, each in found.results.items()}), output)
    else:
        # Warnings have gone to stderr. A file keeps them too.
        page = comparison_page(found, found.notes if output else texts(notes, "note"))
        emit(as_csv(found.values) if form is Format.csv else f"{page.text()}\n", output)
    failures = [*_agreeing_less(found, min_agreement), *_losing_more(found, max_loss_increase)]
    for failure in failures:
        say(f"Failed: {failure}")
    if failures:
        raise Exit(CHECK_FAILED)


def _agreeing_less(comparison: "cpi.Comparison", least: float | None) -> Iterator[str]:
    from cpi_engine.audit.comparison import pairs_of

    for a, b, value in pairs_of(comparison):
        if least is not None and not value >= least:
            yield f"{a!r} and {b!r} agree {value:.3f}, and --min-agreement asks for {least:g}."


def _losing_more(comparison: "cpi.Comparison", most: float | None) -> Iterator[str]:
    losses = comparison.losses
    first = losses.index[0]
    for name, increase in (losses["difference"][1:] / max(abs(losses["loss"][first]), 1e-300)).items():
        if most is not None and not increase <= most:
            gap = f"lies {increase:.1%} above" if increase == increase else "cannot be held against"
            yield f"the loss of {name!r} {gap} that of {first!r}, and --max-loss-increase allows {most:.1%}."


def report(
    model_files: ModelFiles,
    data_file: SharedData,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    scoring: ScoringFlags,
    whole: ExplainFlags,
    protected: Protected = None,
    method: MethodName = "matched",
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")] = Path("report.html"),
) -> None:
    """Write an audit of one or more models as a self-contained HTML file."""
    from cpi_engine.cli.arguments import audit_arguments, configured_method, protected_in
    from cpi_engine.cli.several import named_paths, open_models

    paths, chosen = named_paths(model_files), configured_method(method, settings)
    require_writable(output, *paths.values(), data_file, loading.in_bag)
    sources, table = open_models(paths, loading, data_file, data, scoring.weight, whole, every_column=True)
    with announcing_compilation():
        cpi.report(
            sources,
            table.X,
            table.y,
            output,
            protected=protected_in(protected, table),
            method=chosen,
            **audit_arguments(scoring, whole, table),
        )
    say(f"Wrote {output}.")
