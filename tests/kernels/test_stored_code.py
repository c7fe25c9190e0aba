"""Compiled code on disk, as fresh processes meet it."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from numba.core import event

from cpi_engine.kernels.jit import kernel
from tests.support import ROOT

pytestmark = pytest.mark.slow
PROGRAM = """
import sys
from cpi_engine.kernels.jit import kernel

@kernel
def doubled(number):
    return 2 * number

print(doubled(eval(sys.argv[1])), sum(doubled.stats.cache_hits.values()))
"""
EXIT_WHILE_COMPILING = """
import threading, time
from numba.core import event
from cpi_engine.kernels.jit import kernel

class Slow(event.Listener):
    def on_start(self, _):
        begun.set()
        time.sleep(0.5)

    def on_end(self, _):
        print("compiled", flush=True)

begun = threading.Event()
event.register("numba:compile", Slow())
threading.Thread(target=kernel(lambda: 1), daemon=True).start()
begun.wait()
"""


@pytest.fixture
def start(tmp_path):
    """Starts a process that prints the double of a number, and 1 if the code came from disk."""
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "user")}
    return lambda number: subprocess.Popen(
        [sys.executable, tmp_path / "program.py", number], env=environment, stdout=subprocess.PIPE, text=True
    )


def printed(*processes):
    return [process.communicate()[0].split() for process in processes]


def test_two_processes_may_compile_at_once(start):
    assert [double for double, _ in printed(start("2"), start("2"))] == ["4", "4"]
    assert printed(start("3")) == [["6", "1"]]


def test_code_stored_for_other_types_is_never_run(start, tmp_path):
    printed(start("2"))
    printed(start("2.0"))
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert printed(start("1.25"))[0][0] == "2.5"
    assert printed(start("1.25")) == [["2.5", "1"]]


def test_a_change_to_a_function_that_a_kernel_calls_renews_the_kernel(tmp_path):
    shutil.copytree(ROOT / "cpi_engine", tmp_path / "cpi_engine", ignore=shutil.ignore_patterns("__pycache__"))
    kernels, header = tmp_path / "cpi_engine" / "kernels", "from cpi_engine.kernels.jit import inlined, kernel\n"
    (kernels / "outer.py").write_text(f"{header}from .inner import inner\n@kernel\ndef outer(): return inner()")
    for answer in ("1", "22"):
        (kernels / "inner.py").write_text(f"{header}@inlined\ndef inner(): return {answer}")
        program = [sys.executable, "-c", "from cpi_engine.kernels.outer import outer; print(outer())"]
        assert subprocess.check_output(program, cwd=tmp_path, text=True).strip() == answer


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache lies elsewhere")
@pytest.mark.parametrize(("blocked", "stored"), [(["__pycache__"], "1"), (["__pycache__", "user", ".cache"], "0")])
def test_a_read_only_install_works(start, tmp_path, blocked, stored):
    for name in blocked:
        (tmp_path / name).touch()  # unlike permissions, a file in the folder's place stops root too
    assert printed(start("2")) == [["4", "0"]]
    assert printed(start("2")) == [["4", stored]]


def test_ctrl_c_waits_for_the_kernel_that_is_being_compiled(ctrl_c):
    made, handler = {}, signal.getsignal(signal.SIGINT)
    exec("def double(x): return 2 * x", made)  # it has no file, so it is never stored
    double = kernel(made["double"])

    class Interrupter(event.Listener):
        on_start = on_end = ctrl_c

    with event.install_listener("numba:run_pass", Interrupter()), pytest.raises(KeyboardInterrupt):
        double(2)
    assert len(double.signatures) == 1 and double(2) == 4 and signal.getsignal(signal.SIGINT) is handler


def test_the_process_ends_only_after_a_thread_has_compiled_its_kernel():
    run = subprocess.run([sys.executable, "-c", EXIT_WHILE_COMPILING], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "compiled\n")
