"""Values for some rows that fit their other features, in the form that a predictor takes."""

from collections.abc import Sequence

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.predictor import Donors
from cpi_engine.sampling import ConditionalDonors


def conditional_donors(
    units: Sequence[Unit], conditional: Sequence[ConditionalDonors], rows: Sequence[Ints]
) -> tuple[Donors, list[Ints]]:
    """Return the rows that hold each draw's values, and the donors before any shift. All arguments are by unit."""
    tables: list[Ints] = []
    table_of_feature, unshifted, values = [], [], {}
    for unit, of_unit, own_rows in zip(units, conditional, rows, strict=True):
        donors, shifted = of_unit.donors(own_rows)
        unshifted.append(donors)
        table_of_feature.append(dict.fromkeys(unit.features, len(tables)))
        if len(shifted) < len(unit.features):
            tables.append(donors)
        for feature, (holders, moved) in shifted.items():
            table_of_feature[-1][feature] = len(tables)
            if moved is not None:
                values[len(tables)] = moved
            tables.append(holders)
    return Donors(np.array(tables, np.uint32), table_of_feature, values), unshifted
