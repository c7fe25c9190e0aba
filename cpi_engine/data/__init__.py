"""From the user's X and y to a `Sample`, for any model: it needs the columns' description, and no trees."""

from cpi_engine.data.alignment import (
    align,
    as_table,
    columns_of,
    default_names,
    is_foreign_frame,
    is_sparse,
    name_of_column,
)
from cpi_engine.data.bands import CODE, Levels, crossed, is_missing_level, levels_of, plain_cells, plain_label
from cpi_engine.data.columns import Columns
from cpi_engine.data.copies import copies, has_outside_copies
from cpi_engine.data.dates import as_dates, holds_dates, with_dates_read
from cpi_engine.data.description import described_sample
from cpi_engine.data.dummies import Dummies, dummy_sets
from cpi_engine.data.feature import Feature, as_numbers
from cpi_engine.data.hashed_labels import known_spellings
from cpi_engine.data.labels import (
    MISSING,
    MISSING_WORDS,
    UNKNOWN,
    Label,
    encode_labels,
    meaning,
    name_finder,
)
from cpi_engine.data.offset import Offset, Shift
from cpi_engine.data.outcome import Outcome, is_censored
from cpi_engine.data.ranks import is_two_valued, mid_ranks, without_far_values
from cpi_engine.data.row_structure import (
    RowLabels,
    RowStructure,
    Split,
    design_effect,
    row_labels,
    row_structure,
    values_by_row,
)
from cpi_engine.data.sample import Sample, code_columns, make_sample, require_same_order, row_weights
from cpi_engine.data.survival import excess_events
from cpi_engine.data.tables import (
    cell_kinds,
    column_at,
    columns_at,
    has_names,
    own_columns,
    own_table,
    renumbered,
    rows_of,
    stacked,
    tried_rows,
    with_donors,
    with_numbers,
)
from cpi_engine.data.target import Target, decisions, is_plain_number, priorities
from cpi_engine.data.transform import Transform, dependence_on_inputs
from cpi_engine.data.units import Unit, arrange_units, input_units, is_auto, listed, unit_positions
