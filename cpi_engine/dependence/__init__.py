"""What the other features predict: of a feature, or of y."""

from cpi_engine.dependence.cross_fitting import CrossFitting, describe_regressor, require_regressor
from cpi_engine.dependence.design import MOST_COLUMNS, MOST_INDICATORS, Design
from cpi_engine.dependence.scores import ColumnScore, Score, score_of
