"""What the other features predict: of a feature, or of y."""

from cpi_engine.score_models.cross_fitting import OtherFeatures, ScoreModels
from cpi_engine.score_models.design import Design, is_outside
from cpi_engine.score_models.grouping import ColumnTree, associations, column_tree
from cpi_engine.score_models.learner import Learner
from cpi_engine.score_models.ridge import Dropped, Ridge
from cpi_engine.score_models.scores import ColumnScore, Score, level_summaries, score_of
from cpi_engine.score_models.screen import Predictors, screen
from cpi_engine.score_models.stand_ins import ColumnDependence, best_few, best_predictors, column_dependence
from cpi_engine.score_models.user_regressor import describe_regressor
from cpi_engine.score_models.values import ValueFit
