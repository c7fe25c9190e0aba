"""What comes back: tables, tests, text and pictures, and the result file."""

from cpi_engine.results.dependence import DEPENDENCE_FORMAT, Dependence, stand_in_frame
from cpi_engine.results.display import (
    STATUS_MEANINGS,
    Page,
    as_text,
    describe_loss,
    describe_method,
    format_cell,
    group_notes,
    wrap,
)
from cpi_engine.results.effects import Curves
from cpi_engine.results.explanation import Explanation
from cpi_engine.results.explanation_plots import EXPLANATION_KINDS, plot_effects
from cpi_engine.results.explanation_text import change_in_loss, performance, scored_rows
from cpi_engine.results.importance import Importance
from cpi_engine.results.importance_file import importance_json
from cpi_engine.results.importance_tables import Conditioning
from cpi_engine.results.inference import (
    SHARED_TRAINING,
    holm,
    inference_table,
    require_level,
    variance_over_rows,
    variance_over_trees,
)
from cpi_engine.results.plotting import TOP, leading, plot_results, require_kind, rise_in
from cpi_engine.results.result_file import result_json
from cpi_engine.results.verdicts import VERDICTS, verdicts
