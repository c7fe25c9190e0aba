"""`kernels/jit.py` relies on two details of numba that are not public. So numba's version is bounded."""

import gc
import re
import tomllib

import numba
import numpy as np
import pytest
from packaging.requirements import Requirement

from cpi_engine.kernels import jit
from tests.support import ROOT


def test_the_bounds_are_the_releases_that_are_tested():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    allowed = next(each for each in map(Requirement, dependencies) if each.name == "numba").specifier
    oldest, newest = (
        int(re.search(r"numba==0\.(\d+)", (ROOT / ".ci" / name).read_text())[1])
        for name in ("oldest.txt", "newest.txt")
    )
    assert [minor for minor in range(200) if f"0.{minor}" in allowed] == list(range(oldest, newest + 1))
    assert numba.__version__ in allowed


def compiled_from_text(source, **names):
    """Code without a file is never stored, and so is compiled anew."""
    exec(source, names)
    return names["function"]


def test_numba_compiles_through_the_method_that_we_replace(monkeypatch):
    calls, real = [], jit._compile_safely
    monkeypatch.setattr(jit, "_compile_safely", lambda *arguments: calls.append(1) or real(*arguments))
    assert jit.kernel(compiled_from_text("def function(x): return 2 * x"))(2) == 4 and calls == [1]


def test_an_inlined_step_is_compiled_without_counting_references():
    """Without its runtime numba cannot allocate, which shows that the option is still heard."""
    allocating = "def function(n): return np.zeros(n).sum()"
    assert jit.kernel(compiled_from_text(allocating, np=np))(3) == 0
    step = jit.inlined(compiled_from_text(allocating, np=np))
    with pytest.raises(numba.TypingError):
        jit.kernel(compiled_from_text("def function(n): return step(n)", step=step))(3)


def test_a_kernel_in_place_is_compiled_without_counting_references():
    with pytest.raises(numba.TypingError):
        jit.in_place(compiled_from_text("def function(n): return np.zeros(n).sum()", np=np))(3)


@pytest.mark.parametrize("was_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        jit.kernel(compiled_from_text("def function(x): return x"))(1)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
