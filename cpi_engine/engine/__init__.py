"""The loops that turn a model, its rows, a method and a loss into a result."""

from cpi_engine.engine.per_tree.loop import TreeLoop
from cpi_engine.engine.per_tree.scoring import TreeScorer
from cpi_engine.engine.structure import MEASURES, structure_table
from cpi_engine.engine.study import Study
