"""What gets a value: each input column, or a group of them."""

from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.data.alignment import default_names, name_of_column
from cpi_engine.data.labels import UNKNOWN, name_finder
from cpi_engine.data.sample import Sample
from cpi_engine.data.transform import Transform, dependence_on_inputs
from cpi_engine.errors import CPIError
from cpi_engine.keywords import Groups, Names
from cpi_engine.text import listing, unknown_choice


class Unit(NamedTuple):
    """Features that move together and get one value: mostly a single one."""

    name: str
    features: tuple[int, ...]


def input_units(transform: Transform | None, X: Any, sample: Sample) -> tuple[list[Unit], list[str]]:
    """One unit per input column, in the model's order; and a warning if a pipeline mixes some of them."""
    if transform is None:
        return [Unit(name, (index,)) for index, name in enumerate(sample.names)], []
    reaches = dependence_on_inputs(transform, X, sample.columns)
    mixed = reaches[:, reaches.sum(axis=0) > 1].sum(axis=1) > 0
    units = [
        Unit(name, tuple(np.flatnonzero(features).tolist()))
        for name, features, is_mixed in zip(sample.names, reaches, mixed, strict=True)
        if not is_mixed
    ]
    if not mixed.any():
        return units, []
    names, taken = default_names(sample.features), {unit.name for unit in units}
    for feature in np.flatnonzero(reaches[mixed].any(axis=0)).tolist():
        name = names[feature]
        units.append(Unit(f"{name} (transformed)" if name in taken else name, (feature,)))
    columns = listing(name for name, is_mixed in zip(sample.names, mixed, strict=True) if is_mixed)
    return units, [f"The pipeline mixes the columns {columns}, so their transformed features are reported instead."]


def arrange_units(
    inputs: list[Unit], groups: Groups | None, features: Names | None, *, by_member: bool = False
) -> tuple[list[Unit], list[Unit]]:
    """Return all units once the groups are made, and those asked for. A position always counts the input columns.

    With `by_member`, a group may be asked for through any of its members.
    """
    every = _grouped(inputs, {} if groups is None else groups)
    if features is None:
        return every, every
    among_inputs = _position_finder(inputs)
    names = [inputs[among_inputs(item)].name if isinstance(item, Integral) else item for item in listed(features)]
    if not names:
        raise CPIError("features is empty. Name at least one, or pass None for all.")
    if by_member and isinstance(groups, Mapping):
        holder = {feature: unit.name for unit in every for feature in unit.features}
        names = [name if name in groups else holder[inputs[among_inputs(name)].features[0]] for name in names]
    return every, [every[position] for position in sorted(set(map(_position_finder(every), names)))]


def is_auto(groups: object) -> bool:
    return isinstance(groups, str) and groups == "auto"


def _grouped(units: list[Unit], groups: Groups) -> list[Unit]:
    """Each group takes the place of its first member."""
    if not isinstance(groups, Mapping):
        raise CPIError('groups must map names to columns, as in {"size": ["height", "weight"]}, or be "auto".')
    grouped: dict[int, Unit | None] = {}
    position = _position_finder(units)
    for name, members in groups.items():
        positions = sorted(set(map(position, listed(members))))
        if not positions:
            raise CPIError(f"The group {name!r} is empty. Give it at least one column.")
        if twice := [units[each].name for each in positions if each in grouped]:
            raise CPIError(f"{listing(twice)} can be in only one group. Compute overlapping groups one at a time.")
        grouped |= dict.fromkeys(positions)
        features = sorted(feature for each in positions for feature in units[each].features)
        grouped[positions[0]] = Unit(str(name), tuple(features))
    found = [kept for each, unit in enumerate(units) if (kept := grouped.get(each, unit)) is not None]
    if clashes := [name for name, count in Counter(unit.name for unit in found).items() if count > 1]:
        raise CPIError(f"The group {listing(clashes)} has the name of a column outside it. Rename the group.")
    return found


def unit_positions(units: list[Unit], n_features: int) -> Ints:
    """The position of each feature's unit, or -1."""
    positions = np.full(n_features, -1)
    for position, unit in enumerate(units):
        positions[list(unit.features)] = position
    return positions


def _position_finder(units: list[Unit]) -> Callable[[Any], int]:
    names = [unit.name for unit in units]
    find = name_finder(names)

    def position(item: Any) -> int:
        if isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < len(names):
            return int(item)
        item = name_of_column(item) if isinstance(item, tuple) else item
        if not isinstance(item, str) or find(item) == UNKNOWN:
            raise unknown_choice("feature", item, names)
        return find(item)

    return position


def listed(names: Any) -> list[Any]:
    return [names] if isinstance(names, str) or not np.iterable(names) else list(names)
