"""What comes back: tables, text and pictures, and the result file."""

from cpi_engine.results.dependence import (
    Dependence,
    dependence_json,
    dependence_table,
    pairs_of_columns,
    stand_in_frame,
    stand_ins_of,
)
from cpi_engine.results.display import (
    STATUS_MEANINGS,
    Page,
    as_text,
    describe_loss,
    describe_method,
    describe_quantity,
    format_cell,
    group_notes,
    plain_number,
    wrap,
)
from cpi_engine.results.effects import Curves, EffectsByLevel
from cpi_engine.results.explanation import (
    Explanation,
    curves_of_column,
    drawn_pairs,
    explanation_json,
    has_effects,
    page_of,
    replacements,
)
from cpi_engine.results.explanation_file import interactions_frame
from cpi_engine.results.explanation_plots import EXPLANATION_KINDS, plot_effects, plot_effects_by_level
from cpi_engine.results.explanation_text import (
    by_segment,
    change_in_loss,
    decisions,
    differing_features,
    performance,
    scored_rows,
    strength_meaning,
)
from cpi_engine.results.importance import Importance
from cpi_engine.results.importance_file import importance_json
from cpi_engine.results.importance_tables import Conditioning, inference_of, is_collapsed
from cpi_engine.results.plotting import TOP, leading, plot_results, require_kind, rise_in
from cpi_engine.results.proxies import PROXIES_KINDS, Proxies, proxies_json, proxies_page, sentences_on
from cpi_engine.results.proxies_text import CAVEAT, FEWEST_ROWS, is_predicted, levels_table
from cpi_engine.results.selection import Selection, selection_json, selection_page, selection_table
