"""The public names are a promise. public_names.txt may gain lines and optional arguments, and lose none.

After an addition, write it anew with: python -m tests.test_public_names
"""

import inspect
import re
from pathlib import Path

import typer
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine import testing
from cpi_engine.cli.commands import app
from cpi_engine.models import hooks
from tests.support import ROOT, correlated, grow

PINNED = Path(__file__).with_name("public_names.txt")


def signature(function):
    found = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    return str(inspect.Signature(plain))


def members(name, owner, of_instance=()):
    kind = owner if isinstance(owner, type) else type(owner)
    own = [member for base in kind.__mro__ if base.__module__.startswith("cpi_") for member in vars(base)]
    for member in sorted({*own, *of_instance}):
        if not member.startswith("_") and not member.startswith("set_"):
            value = getattr(kind, member, None)
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) or inspect.ismethod(value) else ''}"


def public_names():
    X, y = correlated(60)
    model = grow("sklearn", X, y, 3, 2)
    forest = cpi.load_forest(model)
    # Only the library makes these.
    results = [
        cpi.importance(model, X, y),
        cpi.explain(grow("sklearn", X, y, 30, 2), X, y),
        cpi.dependence(X),
        cpi.proxies(model, X, "d"),
        cpi.select(Ridge(), X[["a", "c"]], y, cv=2),
        cpi.threshold_sweep(model, X, y),
        cpi.compare({"a": model, "b": model}, X, y),
    ]
    instances = {type(each): each for each in [*results, forest, forest.trees[0]]}
    for module in (cpi, testing):
        for name in sorted(module.__all__):
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield name + signature(value)
            elif not isinstance(value, type):
                yield name
            elif issubclass(value, Exception):
                yield f"{name}: {value.__base__.__name__}"
            else:
                yield name + ("" if value in (cpi.Adapter, *map(type, results)) else signature(value))
                yield from members(name, value, vars(instances[value]) if value in instances else ())
    yield from (f"hook {name}{signature(hook)}" for name, hook in vars(hooks).items() if name.startswith("cpi_"))
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")]
        yield f"cpi {name} {' '.join(sorted(flags))}".rstrip()


def test_the_public_names_and_signatures_are_those_pinned():
    assert list(public_names()) == PINNED.read_text().splitlines()


def test_the_docs_cover_every_name_and_flag():
    reference, manual = ((ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "command.md"))
    assert [name for name in [*cpi.__all__, *testing.__all__] if not re.search(rf"`{name}\b", reference)] == []
    flags = set(re.findall(r" (--[\w-]+)", PINNED.read_text()))
    assert sorted(flag for flag in flags if flag not in manual) == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_names()))
