"""Every public docstring has an example that runs. That of a method goes on from its class's."""

import doctest
import inspect
import warnings

import matplotlib.pyplot as plt
import pytest

import cpi_engine as cpi
from cpi_engine import testing

PUBLIC = {name: getattr(module, name) for module in (cpi, testing) for name in module.__all__ if name != "hookimpl"}


def docstrings(value):
    yield value.__doc__
    if inspect.isclass(value) and not issubclass(value, tuple):
        members = (getattr(value, name) for name in vars(value) if not name.startswith(("_", "set_")))
        yield from (member.__doc__ for member in members if inspect.isroutine(member) and member.__doc__)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_each_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = list(docstrings(PUBLIC[name]))
    assert all("Examples\n--------\n>>>" in inspect.cleandoc(text) for text in texts)
    if "to_dalex(" in "".join(texts):
        pytest.importorskip("dalex")
    examples = doctest.DocTestParser().get_doctest("\n\n".join(texts), {}, name, None, 0)
    with warnings.catch_warnings():
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0
    plt.close("all")
