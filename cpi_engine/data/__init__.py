"""From the user's X and y to a `Sample`, for any model: it needs the columns' description, and no trees."""

from cpi_engine.data.alignment import align, as_table, default_names, is_sparse
from cpi_engine.data.columns import Columns
from cpi_engine.data.feature import Feature
from cpi_engine.data.labels import MISSING, MISSING_WORDS, UNKNOWN, Label, encode_labels, meaning, name_finder
from cpi_engine.data.ranks import mid_ranks
from cpi_engine.data.sample import Sample, code_columns, make_sample, row_weights
from cpi_engine.data.tables import with_donors
from cpi_engine.data.target import Target
from cpi_engine.data.transform import Transform
from cpi_engine.data.units import Names, Unit, arrange_units, input_units, unit_positions
