"""The command that chooses features."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cpi_engine as cpi
from cpi_engine.cli.messages import announcing_compilation
from cpi_engine.cli.options import (
    DataFile,
    DataFlags,
    ExplainFlags,
    ModelFlags,
    OutputFile,
    OutputFormat,
    PlotFile,
    RowFlags,
)
from cpi_engine.cli.outputs import Format, as_csv, emit, require_plottable, save_plot
from cpi_engine.files import require_writable

FLAGS_OF_OTHERS = ("held_out", "features", "by", "interactions", "alpha", "adapter", "option", "fit_weight", "in_bag")


def select(
    model_file: Annotated[
        Path, Argument(metavar="MODEL", help="An estimator's pickle or skops file, or CatBoost's.", show_default=False)
    ],
    data_file: DataFile,
    data: DataFlags,
    loading: ModelFlags,
    rows: RowFlags,
    flags: ExplainFlags,
    tolerance: Annotated[
        float, Option(metavar="SHARE", help="How much of the model's advantage over a constant may be lost.")
    ] = 0.01,
    keep: Annotated[list[str] | None, Option(metavar="A,B", help="Columns that must stay; may be repeated.")] = None,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
) -> None:
    """Say which features can be dropped, all together, and what that costs on new rows."""
    from cpi_engine.cli.arguments import explain_arguments, names_given
    from cpi_engine.cli.inputs import Model, Table
    from cpi_engine.results import selection_json, selection_page, selection_table
    from cpi_engine.selection.select import require_refittable

    require_writable(output, model_file, data_file)
    require_plottable(plot, output, model_file, data_file)
    model = Model(model_file, loading, any_kind=True)
    require_refittable(model.opened.model)
    table = Table(data_file, data, model.expected, [rows.weight, *flags.other_columns], clusters=flags.clusters)
    arguments = explain_arguments(rows, flags, table)
    del arguments["features"]
    with announcing_compilation():
        result = cpi.select(
            model.opened, table.X, table.y, tolerance=tolerance, keep=names_given(keep, table.frame), **arguments
        )
    save_plot(result.plot, plot)
    if form is Format.table:
        # Warnings have gone to stderr. A file keeps them too.
        emit(selection_page(result, warnings=output is not None).text() + "\n", output)
    else:
        emit(as_csv(selection_table(result)) if form is Format.csv else selection_json(result), output)
