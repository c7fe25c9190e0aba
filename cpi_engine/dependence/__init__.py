"""What the other features predict about a feature. y is never used."""

from cpi_engine.dependence.design import Design
from cpi_engine.dependence.scores import ScoreModels
