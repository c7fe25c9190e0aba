"""What can go wrong. Every message names the cause and the way out."""

import importlib
import sys
import warnings
from types import FrameType, ModuleType

from cpi_engine.pickles import public


@public
class CPIError(ValueError):
    """Bad input. The base of the other errors, and raised itself for an invalid argument.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.Grid(threshold=95)
    Traceback (most recent call last):
    cpi_engine.CPIError: threshold must be a number from 0 to 1, not 95.
    """

    def __str__(self) -> str:
        """The cause and the way out may be two arguments, so that a caller can offer another way."""
        return " ".join(map(str, self.args))


@public
class UnsupportedModelError(CPIError):
    """The model is no forest that an installed adapter can read.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.load_forest(object())
    Traceback (most recent call last):
    cpi_engine.UnsupportedModelError: No adapter reads ...
    """


@public
class InvalidModelError(CPIError):
    """The model or its file is damaged.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.Forest(features=[cpi.Feature()], trees=[])
    Traceback (most recent call last):
    cpi_engine.InvalidModelError: A forest needs one or more of Tree, and nothing else.
    """


class UnreadableFileError(InvalidModelError, UnsupportedModelError):
    """No adapter knows the file. It may be of another kind, or too damaged to recognize."""


@public
class DataMismatchError(CPIError):
    """The data does not fit the model, or is not the rows it is said to be.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.Target(classes=("no", "yes")).encode(["maybe"])
    Traceback (most recent call last):
    cpi_engine.DataMismatchError: y holds 'maybe', which the model never saw, first in row 1; ...
    """


class MissingColumnsError(DataMismatchError):
    """X lacks some of the model's columns."""


@public
class InBagError(CPIError):
    """The rows that each tree left out are unknown, or there are none.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1], [2]], [1, 2]
    >>> cpi.importance(DecisionTreeRegressor().fit(X, y), X, y)
    Traceback (most recent call last):
    cpi_engine.InBagError: Every tree saw every row, ...
    """


@public
class CollapsedGridWarning(UserWarning):
    """The grid was too fine for rows to move, so a value near zero says nothing.

    Examples
    --------
    >>> import warnings
    >>> import cpi_engine as cpi
    >>> warnings.simplefilter("error", cpi.CollapsedGridWarning)  # stop, and do not only warn
    """


def warn(message: str | Warning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("cpi_engine", "cpi_adapters")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise CPIError(
            f"{purpose} needs {package}, from the extra cpi-engine[{extra}]. Install it with: pip install {package}"
        ) from error
