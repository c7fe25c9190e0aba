"""How kernels are compiled."""

import atexit
import gc
import hashlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OF_ALL_CODE: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy"}
_WITHOUT_ALLOCATION: dict[str, Any] = {"_nrt": False, "fastmath": {"reassoc"}}

# After Ctrl-C, another thread may still be compiling. It would crash if LLVM were torn down under it.
_compiling = threading.RLock()
atexit.register(_compiling.acquire)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use and keep the code on disk. Threads run it side by side."""
    if is_disabled():
        return function
    # numba stores code under this name, and would notice only a change to the kernel's own file.
    function.__qualname__ += f"_{_digest_of_all_kernels()}"
    compiled = numba.njit(function, nogil=True, **_OF_ALL_CODE, **options)
    compiled.compile = partial(_compile_safely, compiled, compiled.compile)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


def is_disabled() -> bool:
    """By NUMBA_DISABLE_JIT. The kernels rely on machine integers, and so cannot run as Python."""
    return bool(numba.config.DISABLE_JIT)


def reordering(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that they vectorize."""
    return kernel(function, fastmath={"reassoc"})


def in_place(function: Function) -> Function:
    """Compile a kernel that works only in the arrays that it is given. It may take its sums in any order.

    numba compiles each way to allocate an array, and each count of references, at a cost that the first call feels.
    """
    return kernel(function, **_WITHOUT_ALLOCATION)


def inlined(function: Function) -> Function:
    """Compile a small step of kernels' inner loops once for all of them. It allocates nothing."""
    return register_jitable(forceinline=True, **_OF_ALL_CODE, **_WITHOUT_ALLOCATION)(function)


def expanded(function: Function) -> Function:
    """Mark a long step of one `in_place` kernel, which is compiled only as a part of that."""
    return function if is_disabled() else numba.njit(function, inline="always")


@contextmanager
def _without_collecting_garbage() -> Iterator[None]:
    """Pause the collector, which would search the compiler's many small objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """LLVM calls back into Python. An interrupt raised there is lost, and can leave the kernel half made."""
    handler, heard = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            handler(*heard[0])


@cache
def _digest_of_all_kernels() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def _compile_safely(compiled: Any, compile_: Callable[[Any], Any], types: Any) -> Any:
    with _compiling, _holding_ctrl_c(), _without_collecting_garbage():
        code = compile_(types)
        # Two processes that store code for different types at once can pick the same file.
        if types not in compiled.signatures:
            compiled.recompile()
            code = compile_(types)
        return code
