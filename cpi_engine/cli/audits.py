"""The commands that compute several results at once."""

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
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
) -> None:
    """Compare several models' importance on the same rows, and say where and why they differ."""
    from cpi_engine.audit.compare import noted_comparison
    from cpi_engine.audit.comparison import comparison_page, pairs_of
    from cpi_engine.cli.arguments import audit_arguments, configured_method
    from cpi_engine.cli.several import named_paths, open_models
    from cpi_engine.notes import texts

    paths, chosen = named_paths(model_files), configured_method(method, settings)
    require_writable(output, *paths.values(), data_file, loading.in_bag)
    require_plottable(plot, output, *paths.values(), data_file, loading.in_bag)
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise CPIError(f"--min-agreement must be from 0 to 1, such as 0.8, not {min_agreement:g}.")
    if len(paths) < 2:
        raise CPIError("A comparison needs two or more models. For one, use cpi explain or cpi report.")
    sources, table = open_models(paths, loading, data_file, data, scoring.weight, whole)
    with announcing_compilation():
        found, notes = noted_comparison(sources, table.X, table.y, chosen, audit_arguments(scoring, whole, table))
    save_plot(found.plot, plot)
    if form is Format.json:
        parts = {
            name: getattr(found, name) for name in ("values", "verdicts", "ranks", "agreement", "forests", "notes")
        }
        parts["disagreements"] = found.disagreements.to_dict("records")
        emit(as_json("cpi-comparison", **parts, info={name: each.info for name, each in found.results.items()}), output)
    else:
        # Warnings have gone to stderr. A file keeps them too.
        page = comparison_page(found, found.notes if output else texts(notes, "note"))
        emit(as_csv(found.values) if form is Format.csv else f"{page.text()}\n", output)
    if min_agreement is not None:
        low = [(a, b, value) for a, b, value in pairs_of(found) if not value >= min_agreement]
        for a, b, value in low:
            say(f"Failed: {a!r} and {b!r} agree {value:.3f}, and --min-agreement asks for {min_agreement:g}.")
        if low:
            raise Exit(CHECK_FAILED)


def report(
    model_files: ModelFiles,
    data_file: SharedData,
    data: DataFlags,
    loading: ModelFlags,
    settings: MethodFlags,
    scoring: ScoringFlags,
    whole: ExplainFlags,
    method: MethodName = "matched",
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")] = Path("report.html"),
) -> None:
    """Write an audit of one or more models as a self-contained HTML file."""
    from cpi_engine.cli.arguments import audit_arguments, configured_method
    from cpi_engine.cli.several import named_paths, open_models

    paths, chosen = named_paths(model_files), configured_method(method, settings)
    require_writable(output, *paths.values(), data_file, loading.in_bag)
    sources, table = open_models(paths, loading, data_file, data, scoring.weight, whole, every_column=True)
    with announcing_compilation():
        cpi.report(sources, table.X, table.y, output, method=chosen, **audit_arguments(scoring, whole, table))
    say(f"Wrote {output}.")
