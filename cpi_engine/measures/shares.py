"""An explanation's groups of related columns, and their shares under the names that the user knows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cpi_engine.data import Unit
from cpi_engine.engine import group_name, shares_of_groups
from cpi_engine.inference import Baseline
from cpi_engine.measures.problem import Prepared
from cpi_engine.results import shares_frame

# A walk's work grows with the square of this.
MAX_GROUPS = 128


def leading_groups(prepared: Prepared, related: Mapping[str, list[str]], table: pd.DataFrame) -> list[Unit]:
    """List the groups and single columns that were asked for, by how far they move the prediction.

    The user's own groups stay as they are, and the other columns are joined as `related` says. `table` has each unit's
    `Estimates`.
    """
    study = prepared.problem.study
    units = {unit.name: unit for unit in study.all_units}
    for name, members in related.items():
        free = [member for member in members if member in units and member not in prepared.group_names]
        if len(free) > 1:
            features = tuple(units.pop(member).features[0] for member in free)
            name = name if free == members and name not in units else group_name(free)
            units[name] = Unit(name, features)
    sizes = unit_sizes(table)
    asked = {}
    for unit in sorted(units.values(), key=lambda each: each.features):
        positions = np.unique(study.unit_of_feature[list(unit.features)])
        if positions.max() >= 0:
            asked[unit] = sizes[positions[positions >= 0]].sum()
    return sorted(asked, key=lambda unit: -asked[unit])


def unit_sizes(table: pd.DataFrame) -> np.ndarray:
    """Say roughly how much each unit matters under free exchange: to the prediction, and to the loss."""
    sizes = table[["influence", "reliance"]].abs()
    return (sizes / sizes.sum()).sum(axis=1).to_numpy()


def shares_table(prepared: Prepared, baseline: Baseline, groups: Sequence[Unit]) -> pd.DataFrame:
    """Share the accuracy among the `leading_groups`. All other columns count as one."""
    problem, names = prepared.problem, baseline.sample.names
    beyond = set([group for group in groups if problem.reads(group)][MAX_GROUPS:])
    groups = [group for group in groups if group not in beyond]
    named = {feature for group in groups for feature in group.features}
    if others := tuple(feature for feature in range(len(names)) if feature not in named):
        groups.append(Unit(f"{len(others)} other columns" if len(others) > 1 else names[others[0]], others))
    estimates = shares_of_groups(problem, baseline, groups, float(prepared.options.alpha), prepared.options.seed)
    if estimates is None:
        return shares_frame([])
    rows = [
        (group.name, [names[feature] for feature in group.features], share, share - margin, share + margin)
        for group, (share, margin) in zip(groups, estimates.tolist(), strict=True)
    ]
    return shares_frame(sorted(rows, key=lambda row: -row[2]))
