"""What the test of need must learn first: y and each direction of a unit, cleared of the other features."""

from cpi_engine.nuisances.directions import Direction
from cpi_engine.nuisances.residuals import Look, Nuisances
