"""Methods by name."""

from cpi_engine.sampling.grid import Grid
from cpi_engine.sampling.marginal import Marginal
from cpi_engine.sampling.matched import Matched
from cpi_engine.sampling.method import Method
from cpi_engine.sampling.party import Party
from cpi_engine.text import unknown_choice

METHODS: dict[str, type[Method]] = {method_type.name: method_type for method_type in (Grid, Matched, Party, Marginal)}


def choose_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise unknown_choice("method", method, METHODS)
    return METHODS[method]()
