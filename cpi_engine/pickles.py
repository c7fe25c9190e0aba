"""A pickle names each class by its module, so it must not depend on where the class is defined."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

# Pickles of release 0.1 name these, and they have moved.
FORMER_MODULES = {
    "audit": ("comparison",),
    "conditioning": ("grid", "marginal", "matched", "party"),
    "measures": ("cautions", "inference", "result"),
    "plugins": ("hooks",),
    "schema": ("feature", "target", "transform"),
}


def public(kind: Class) -> Class:
    """Let pickles name the class as users import it."""
    kind.__module__ = "cpi_engine"
    return kind


class _FormerNamedTuple(tuple[Any, ...]):
    def __new__(cls, *items: Any) -> Any:
        return items


def _find_class(name: str) -> Any:
    if name in ("Caution", "Conditioning", "RowError"):
        return _FormerNamedTuple
    if not name[0].isupper():
        raise AttributeError(name)
    return getattr(import_module("cpi_engine"), name)


for name in ["conditioning", "plugins", *(f"{part}.{each}" for part, own in FORMER_MODULES.items() for each in own)]:
    module = sys.modules[f"cpi_engine.{name}"] = ModuleType(f"cpi_engine.{name}")
    vars(module).update(__getattr__=_find_class, __path__=[])
