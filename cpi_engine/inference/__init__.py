"""From the evidence of exchanged features to intervals, tests and verdicts. Nothing here fits or asks a model."""

from cpi_engine.inference import level
from cpi_engine.inference.covariance import OwnPart, Residuals, TestedRows, direct_test, gain, gain_test, is_taken
from cpi_engine.inference.evidence import Baseline, Draws, Evidence
from cpi_engine.inference.families import Family, FamilySearch, clusters_of
from cpi_engine.inference.infer import VERDICTS, Estimates, Need, estimate, table_of
from cpi_engine.inference.level import holm
from cpi_engine.inference.parity import (
    Interval,
    Means,
    auc_interval,
    gaps_of,
    outcomes_by_level,
    r_squared_interval,
    with_ratios,
)
from cpi_engine.inference.segments import SEGMENT_COLUMNS, BySegment, Segments
from cpi_engine.inference.sizes import Difference, importance_error, loss_difference
from cpi_engine.inference.standard_errors import (
    RowError,
    degrees_of_freedom,
    inference_table,
    variance_over_rows,
    variance_over_trees,
)
