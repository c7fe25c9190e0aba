"""One description of a forest, whichever library grew it. Valid once built, and read-only."""

from cpi_engine.schema.binned import BinnedTree
from cpi_engine.schema.binned_forest import BinnedForest
from cpi_engine.schema.forest import Forest, from_sums, output_groups, split_counts, trees_per_sum
from cpi_engine.schema.forest_file import is_forest_file, read_forest
from cpi_engine.schema.record import Record, digest
from cpi_engine.schema.tree import Tree, outputs_of
