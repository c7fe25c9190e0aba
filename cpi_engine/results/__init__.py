"""What comes back: tables, text and pictures, and the result file. Importing a result lets `load_result` read it."""

from cpi_engine.results.comparison import (
    CAUSES,
    DISAGREEMENT_COLUMNS,
    NO_DISAGREEMENT,
    Comparison,
    lacking,
    loss_increases,
    pairs_of,
    shares_of,
)
from cpi_engine.results.contributions import Contributions
from cpi_engine.results.dependence import Dependence, pairs_of_columns, stand_in_frame, stand_ins_of
from cpi_engine.results.display import (
    MAX_LISTED,
    TOP,
    Page,
    describe_quantity,
    format_cell,
    group_notes,
    leading,
    plain_number,
    require_kind,
    wrap,
)
from cpi_engine.results.effects import Curves, EffectsByLevel
from cpi_engine.results.explanation import (
    Explanation,
    curves_of_column,
    drawn_pairs,
    has_effects,
    interactions_frame,
    replacements,
)
from cpi_engine.results.explanation_plots import (
    EXPLANATION_KINDS,
    plot_effects,
    plot_effects_by_level,
    plot_explanation,
)
from cpi_engine.results.explanation_text import (
    by_segment,
    change_in_loss,
    decisions,
    differing_features,
    performance,
    scored_rows,
    strength_meaning,
)
from cpi_engine.results.importance import (
    IMPORTANCE_KINDS,
    STATUS_MEANINGS,
    Conditioning,
    Importance,
    describe_loss,
    describe_method,
    importance_page,
    inference_of,
    is_collapsed,
    plot_results,
    rise_in,
)
from cpi_engine.results.proxies import (
    CAVEAT,
    PROXIES_KINDS,
    Proxies,
    columns_and_crossings,
    giveaways_frame,
    sentences_on,
    tables_on,
)
from cpi_engine.results.proxies_text import MIN_ROWS, is_predicted
from cpi_engine.results.result import Content, Result, as_json, by_label, load_result, main_table, page_of
from cpi_engine.results.selection import Selection
from cpi_engine.results.shares import (
    NOTHING_TO_SHARE,
    SHARE_MEANING,
    as_percent,
    possible_leak,
    shares_frame,
    shares_in_words,
)
from cpi_engine.results.structure import structure_outputs
from cpi_engine.results.sweep import Sweep, sweep_of
