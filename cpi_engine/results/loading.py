"""Reading a result file."""

from collections.abc import Callable
from typing import Any

from cpi_engine.files import PathLike
from cpi_engine.results.dependence import DEPENDENCE_FORMAT, Dependence, dependence_fields
from cpi_engine.results.explanation import Explanation
from cpi_engine.results.explanation_file import EXPLANATION_FORMAT, explanation_fields
from cpi_engine.results.importance import Importance
from cpi_engine.results.importance_file import IMPORTANCE_FORMAT, importance_fields
from cpi_engine.results.proxies import PROXIES_FORMAT, Proxies, proxies_fields
from cpi_engine.results.result_file import read_result
from cpi_engine.results.selection import SELECTION_FORMAT, Selection, selection_fields


def load_result(path: PathLike) -> Any:
    """Read any result that its `save`, or a command with ``--format json``, wrote.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.importance(model, X, y).save("result.json")
    >>> cpi.load_result("result.json").info["method"]
    'grid'
    """
    readers: dict[tuple[str, int], Callable[[dict[str, Any]], Any]] = {
        IMPORTANCE_FORMAT: lambda content: Importance(**importance_fields(content)),
        EXPLANATION_FORMAT: lambda content: Explanation(**explanation_fields(content)),
        DEPENDENCE_FORMAT: lambda content: Dependence(**dependence_fields(content)),
        SELECTION_FORMAT: lambda content: Selection(**selection_fields(content)),
        PROXIES_FORMAT: lambda content: Proxies(**proxies_fields(content)),
    }
    return read_result(path, readers)
