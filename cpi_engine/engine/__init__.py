"""The loops that turn a model, its rows, a method and a loss into a result."""

from cpi_engine.engine.dependence import DependenceLoop
from cpi_engine.engine.per_tree.loop import TreeLoop
from cpi_engine.engine.per_tree.scoring import TreeScorer
from cpi_engine.engine.structure import MEASURES, structure_table
from cpi_engine.engine.study import Study, versions
from cpi_engine.engine.whole_model.cautions import constant_units, model_cautions, model_notes
from cpi_engine.engine.whole_model.effects import Effects, effect_outputs
from cpi_engine.engine.whole_model.loop import ModelLoop
from cpi_engine.engine.whole_model.predictor import Predictor, ScoredRows
from cpi_engine.engine.whole_model.through_predict import ThroughPredict
from cpi_engine.engine.whole_model.through_trees import ThroughTrees
