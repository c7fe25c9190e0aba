"""One column of y, as the tests see it."""

from dataclasses import dataclass

from cpi_engine.arrays import Floats


@dataclass(frozen=True)
class Response:
    """The model's column `output` predicts `y`, which is by row. Its gain counts with the factor `scale`."""

    output: int
    y: Floats
    scale: float
