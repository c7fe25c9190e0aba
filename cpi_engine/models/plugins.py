"""Finding the installed adapters, and the one for a model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from cpi_engine.data import Feature
from cpi_engine.errors import UnreadableFileError, UnsupportedModelError, warn
from cpi_engine.models import hooks as hookspecs
from cpi_engine.models.conventions import (
    THROUGH_A_FUNCTION,
)
from cpi_engine.models.hooks import PROJECT, Adapter
from cpi_engine.models.objective import Objective
from cpi_engine.models.source import Source
from cpi_engine.text import listing, unknown_choice

OWN_DISTRIBUTION = "cpi-engine"
USE_EXPLAIN = "Use cpi.explain (cpi explain), which scores the whole prediction of any model."


class Reader(NamedTuple):
    """An adapter, or a plugin that only opens models, with the first line of its docstring."""

    name: str
    distribution: str
    reads: str


@dataclass(frozen=True)
class Installed:
    adapter: Adapter
    distribution: str

    @property
    def built_in(self) -> bool:
        return self.distribution == OWN_DISTRIBUTION


@dataclass
class Registry:
    """Holds the plugins' adapters, the outside ones first. `failures` maps a broken plugin to its error."""

    installed: list[Installed] = field(default_factory=list)
    readers: list[Reader] = field(default_factory=list)
    trusted_types: set[str] = field(default_factory=set)
    hooks: list[pluggy.HookRelay] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, point: EntryPoint) -> None:
        distribution = point.dist.name if point.dist else point.module
        try:
            # A manager of its own keeps one plugin's fault from the others.
            manager = pluggy.PluginManager(PROJECT)
            manager.add_hookspecs(hookspecs)
            manager.register(plugin := point.load(), point.name)
            manager.check_pending()
            adapters = [adapter for offered in manager.hook.cpi_register_adapters() for adapter in offered]
            types = [name for offered in manager.hook.cpi_trusted_types() for name in offered]
            opens = manager.hook.cpi_open_model.get_hookimpls()
            describes = manager.hook.cpi_model_inputs.get_hookimpls() + manager.hook.cpi_model_objective.get_hookimpls()
            if not (adapters or opens or describes):
                raise TypeError("it offers no adapter through a cpi_register_adapters marked with @hookimpl")
            if any(isinstance(adapter, type) or not isinstance(adapter, Adapter) for adapter in adapters):
                raise TypeError("an adapter must be an instance with name, accepts and load")
        except (Exception, SystemExit) as error:
            self.failures[f"{point.name} ({distribution})"] = f"{type(error).__name__}: {error}"
        else:
            self.installed += [Installed(adapter, distribution) for adapter in adapters]
            self.installed.sort(key=lambda entry: entry.built_in)
            self.trusted_types.update(types)
            self.hooks.append(manager.hook)
            self.readers += [Reader(adapter.name, distribution, _first_line(adapter)) for adapter in adapters]
            if opens and not adapters:
                self.readers.append(Reader(point.name, distribution, _first_line(plugin)))

    def opened(self, model: Any, trust: bool) -> Source | None:
        return self._first_answer("cpi_open_model", model=model, trust=trust)

    def inputs_of(self, model: Any) -> tuple[Feature, ...] | None:
        """Return the columns that the model records, or None if no plugin knows its library."""
        inputs = self._first_answer("cpi_model_inputs", model=model)
        return None if inputs is None else tuple(inputs)

    def objective_of(self, model: Any) -> Objective | None:
        return self._first_answer("cpi_model_objective", model=model)

    def estimator_to_fit(self, model: Any) -> Any:
        return (
            self._first_answer("cpi_estimator_to_fit", model=model)
            if (hasattr(model, "predict") or hasattr(model, "fit")) and not isinstance(model, type)
            else None
        )

    def _first_answer(self, hook: str, **arguments: Any) -> Any:
        answers = (getattr(relay, hook)(**arguments) for relay in self.hooks)
        return next((answer for answer in answers if answer is not None), None)

    def choose(self, model: Any, wanted: str | Adapter | None) -> Adapter:
        if wanted is not None:
            adapter = self.named(wanted) if isinstance(wanted, str) else wanted
            if not adapter.accepts(model):
                raise UnsupportedModelError(f"The adapter {adapter.name!r} does not accept {_describe(model)}.")
            return adapter
        for built_in in (False, True):
            standing = [entry.adapter for entry in self.installed if entry.built_in == built_in]
            willing = [adapter for adapter in standing if _accepts(adapter, model)]
            if len(willing) > 1:
                raise UnsupportedModelError(
                    f"The adapters {listing(adapter.name for adapter in willing)} all accept "
                    f"{_describe(model)}. Choose one with adapter= in load_forest (--adapter)."
                )
            if willing:
                return willing[0]
        broken = "".join(f" The plugin {name} failed to load: {error}." for name, error in self.failures.items())
        cause = f"No adapter reads {_describe(model)}"
        if isinstance(model, Path):
            known = "".join(f"{reader.reads or reader.name}; " for reader in self.readers)
            raise UnreadableFileError(
                f"{cause}.",
                f"These can be read: {known}forest files; and any model in a pickle, joblib or skops file.{broken} "
                f"For any other model, load it in Python and pass a function of the rows: {THROUGH_A_FUNCTION}.",
            )
        raise UnsupportedModelError(
            f"{cause} as trees.",
            "Pass a fitted random forest that one of these can read: "
            f"{listing(entry.adapter.name for entry in self.installed)}.{broken} {USE_EXPLAIN}",
        )

    def named(self, name: str) -> Adapter:
        for entry in self.installed:
            if entry.adapter.name == name:
                return entry.adapter
        raise unknown_choice("adapter", name, (entry.adapter.name for entry in self.installed))


@cache
def registry() -> Registry:
    found = Registry()
    for point in sorted(entry_points(group=PROJECT), key=_outside_ones_first):
        found.add(point)
    for name, error in found.failures.items():
        warn(f"The plugin {name} failed to load and is left out. {error}")
    return found


def _outside_ones_first(point: EntryPoint) -> tuple[bool, str]:
    return point.dist is not None and point.dist.name == OWN_DISTRIBUTION, point.name


def takes(method: Callable[..., Any], option: str) -> bool:
    parameters = inspect.signature(method).parameters
    return option in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _first_line(documented: Any) -> str:
    return (documented.__doc__ or "").strip().partition("\n")[0].removesuffix(".")


def _accepts(adapter: Adapter, model: Any) -> bool:
    try:
        return adapter.accepts(model)
    except Exception as error:
        if isinstance(error, OSError) and isinstance(model, Path) and model.is_dir():  # it expects only files
            return False
        warn(f"The adapter {adapter.name!r} failed on {_describe(model)} and is passed over. {error!r}")
        return False


def _describe(model: Any) -> str:
    if isinstance(model, Path):
        return f"the {'directory' if model.is_dir() else 'file'} {model}"
    return f"a {type(model).__name__}"
