"""Several model files and the one table that they share."""

import dataclasses
from collections import Counter
from pathlib import Path

from cpi_engine.audit.model import blaming
from cpi_engine.cli.inputs import Model, Table, options_by_model
from cpi_engine.cli.options import DataFlags, ExplainFlags, ModelFlags
from cpi_engine.errors import CPIError
from cpi_engine.models import Source


def named_paths(arguments: list[str]) -> dict[str, Path]:
    """A model goes by the name that it was given, or by the shortest part of its path that no other has."""
    choices = []
    for position, argument in enumerate(arguments, 1):
        name, equals, rest = argument.partition("=")
        if equals and name and not Path(argument).exists():
            choices.append((Path(rest), [name]))
        else:
            path = Path(argument)
            choices.append((path, [path.stem, path.name, argument, f"{path.stem} ({position})"]))
    counts = Counter(name for _, names in choices for name in set(names))
    paths = {next((name for name in names if counts[name] == 1), names[0]): path for path, names in choices}
    if len(paths) < len(arguments):
        raise CPIError("Two models have the same name. Give each its own, as NAME=PATH.")
    return paths


def open_models(
    paths: dict[str, Path],
    flags: ModelFlags,
    data_file: Path,
    data: DataFlags,
    weight: str | None,
    whole: ExplainFlags,
    every_column: bool = False,
) -> tuple[dict[str, Source], Table]:
    options = options_by_model(paths, flags)
    models = {}
    for name, path in paths.items():
        with blaming(name if len(paths) > 1 else None):
            models[name] = Model(path, dataclasses.replace(flags, option=options[name]), any_kind=True)
    known = [forest for model in models.values() for forest in model.expected]
    table = Table(
        data_file,
        data,
        known,
        [weight, flags.fit_weight, *whole.other_columns],
        len(known) == len(models) and not every_column,
        whole.clusters,
    )
    return {name: model.source(table) for name, model in models.items()}, table
