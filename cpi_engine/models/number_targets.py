"""What a model's numbers stand for: a mean, quantiles, a risk, or an order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cpi_engine.data import Target, as_table, is_censored, is_plain_number
from cpi_engine.errors import DataMismatchError
from cpi_engine.models.resolve import Model


@dataclass(frozen=True)
class Asked:
    """Holds what the keywords of a call say of the model.

    With `as_numbers`, one value per row is a number even if it looks like a class. `targets` are what the loss is for.
    With `as_classes`, the loss is for classes.
    With `as_values`, the loss holds a ranker's scores against y itself. `has_cutoff` says that it gives probabilities.
    """

    as_numbers: bool = False
    as_values: bool = False
    targets: tuple[Target, ...] = ()
    has_cutoff: bool = False
    as_classes: bool = False


def declared_targets(model: Model, asked: Asked) -> tuple[Target, ...]:
    """Return the quantiles or scores that the model records, or else those that the loss is for, or nothing."""
    recorded = model.objective.targets
    if model.forest is not None and not is_plain_number(model.forest.targets[0]):
        recorded = model.forest.targets
    if not recorded:
        return asked.targets
    if recorded[0].classes or recorded[0].times:
        return ()
    return (Target(name=recorded[0].name),) if recorded[0].score == "rank" and asked.as_values else recorded


def number_targets(declared: Sequence[Target], width: int, y: Any) -> tuple[Target, ...]:
    """Return a target for each of the `width` numbers that a model gives for a row."""
    if not declared:
        return (Target(score="risk"),) if width == 1 and is_censored(y) else (Target(),) * width
    if len(declared) == 1 and declared[0].quantile and as_table(y).shape[1:] == (width,) != (1,):
        return (replace(declared[0], name=None),) * width
    if len(declared) != width:
        raise DataMismatchError(
            f"The model returns {width} number(s) for each row, where {len(declared)} would fit its objective or the "
            'loss. For quantiles, give the level of each, as in loss="pinball:0.1,0.9".'
        )
    return tuple(declared)
