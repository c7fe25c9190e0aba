"""The loops that ask a model about rows with replaced values: tree by tree, or as a whole."""

from cpi_engine.engine.dependence import dependence_in_table, find_dependence, group_name, merged
from cpi_engine.engine.per_tree.loop import NotedImportance, TreeLoop
from cpi_engine.engine.per_tree.scoring import TreeScorer
from cpi_engine.engine.structure import MEASURES, structure_table
from cpi_engine.engine.study import Study, versions
from cpi_engine.engine.whole_model.baseline import predict_baseline, score_models_of
from cpi_engine.engine.whole_model.cautions import constant_units, notes_on
from cpi_engine.engine.whole_model.contributions import split_predictions
from cpi_engine.engine.whole_model.effects import Effects, effect_outputs, effects_by_levels, local_effects
from cpi_engine.engine.whole_model.examine import Examination
from cpi_engine.engine.whole_model.gaps import predictions_under_free_exchange
from cpi_engine.engine.whole_model.interactions import Scale, interaction_strengths
from cpi_engine.engine.whole_model.perturb import perturb
from cpi_engine.engine.whole_model.predictor import Predictor, ScoredRows
from cpi_engine.engine.whole_model.problem import Problem, draw_counts
from cpi_engine.engine.whole_model.seen_rows import has_peaks_at_rows
from cpi_engine.engine.whole_model.shares import loss_of_shares, shares_of_groups
from cpi_engine.engine.whole_model.through_predict import ThroughPredict
from cpi_engine.engine.whole_model.through_trees import ThroughTrees, out_of_bag_rows
