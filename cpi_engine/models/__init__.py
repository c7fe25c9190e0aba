"""Finding a model's adapter, or asking the model itself. No format is read here: that is for `cpi_adapters`."""

from cpi_engine.models.conventions import (
    declared_type,
    groups_keyword,
    recorded,
    routes_metadata,
    unfitted_copy,
    weight_keyword,
)
from cpi_engine.models.copies import estimator_to_fit, has_frozen_part, refittable, require_not_frozen
from cpi_engine.models.decisions import select_output_for_loss, with_cutoff
from cpi_engine.models.hooks import Adapter, Training
from cpi_engine.models.inputs import as_at_training, native_inputs
from cpi_engine.models.inspection import Finding, bags_finding, inspect_model, leaves_finding
from cpi_engine.models.loading import adapt, load_forest
from cpi_engine.models.native import (
    held_against_own_prediction,
    leaf_difference,
    native_leaves,
    native_predict,
    prediction_difference,
)
from cpi_engine.models.number_targets import Asked
from cpi_engine.models.objective import Objective
from cpi_engine.models.opening import open_model, reading
from cpi_engine.models.own_prediction import recorded_targets
from cpi_engine.models.plugins import registry
from cpi_engine.models.prediction import Prediction, prediction_of
from cpi_engine.models.refitting import fit_copy, order_to_fit, tables_to_fit, targets_to_fit, with_only, y_to_fit
from cpi_engine.models.resolve import Model, resolve
from cpi_engine.models.scored_forest import forest_for, forest_for_rows, require_separate_trees
from cpi_engine.models.source import Source, with_names
from cpi_engine.models.wrappers import objective_of
