"""Reading a result file."""

from cpi_engine.files import PathLike
from cpi_engine.results.importance import Importance
from cpi_engine.results.importance_file import read_importance


def load_result(path: PathLike) -> Importance:
    """Read a result that `Importance.save` or ``cpi importance --format json`` wrote.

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
    return read_importance(path, Importance)
