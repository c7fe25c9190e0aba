"""The command that looks for proxies."""

from functools import partial
from typing import Annotated

from typer import Option

import cpi_engine as cpi
from cpi_engine.cli.messages import announcing_compilation
from cpi_engine.cli.options import (
    DataFile,
    ExplainFlags,
    FileFlags,
    ModelFile,
    ModelFlags,
    OutputFile,
    OutputFormat,
    PlotFile,
    Protected,
    RowFlags,
)
from cpi_engine.cli.outputs import Format, as_csv, emit, require_plottable, save_plot
from cpi_engine.errors import CPIError
from cpi_engine.files import require_writable

FLAGS_OF_OTHERS = (
    "held_out", "loss", "features", "group", "auto_groups", "cv", "exposure", "offset", "by", "interactions",
    "n_donors", "fit_weight", "in_bag",
)  # fmt: skip


def proxies(
    model_file: ModelFile,
    data_file: DataFile,
    data: FileFlags,
    loading: ModelFlags,
    rows: RowFlags,
    flags: ExplainFlags,
    protected: Protected = None,
    form: OutputFormat = Format.table,
    output: OutputFile = None,
    plot: PlotFile = None,
    plot_kind: Annotated[str, Option(metavar="KIND", help="outcomes or carriers.")] = "outcomes",
) -> None:
    """Say whether a model's inputs give away protected columns, and how its predictions differ by them."""
    from cpi_engine.cli.arguments import explain_arguments, protected_in
    from cpi_engine.cli.inputs import Model, Table
    from cpi_engine.results import PROXIES_KINDS, proxies_json, proxies_page, require_kind

    require_writable(output, model_file, data_file)
    require_plottable(plot, output, model_file, data_file)
    require_kind(plot_kind, PROXIES_KINDS)
    if not protected:
        raise CPIError("Name the protected columns, as in --protected sex,age.")
    model = Model(model_file, loading, any_kind=True)
    table = Table(data_file, data, model.expected, [rows.weight, flags.order], complete=False, clusters=flags.clusters)
    arguments = explain_arguments(rows, flags, table)
    with announcing_compilation():
        result = cpi.proxies(
            model.source(table),
            table.X,
            protected_in(protected, table),
            **{name: value for name, value in arguments.items() if name not in ("loss", "features", "groups")},
        )
    save_plot(partial(result.plot, plot_kind), plot)
    if form is Format.table:
        # Warnings have gone to stderr. A file keeps them too.
        emit(proxies_page(result, warnings=output is not None).text() + "\n", output)
    else:
        emit(as_csv(result.outcomes) if form is Format.csv else proxies_json(result), output)
