"""How kernels are compiled."""

import atexit
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
NEWEST_TESTED_NUMBA = (0, 68)

# After Ctrl-C, another thread may still be compiling. It would crash if LLVM were torn down under it.
atexit.register(global_compiler_lock.acquire)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use and keep the code on disk. Threads run it side by side."""
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, error_model="numpy", **options)
    compiled.compile = _holding_ctrl_c()(compiled.compile)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
        if numba.version_info.short <= NEWEST_TESTED_NUMBA:
            compiled._cache.load_overload = partial(_load_quickly, compiled._cache)
    return compiled


def reordering(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that they vectorize."""
    return kernel(function, fastmath={"reassoc"})


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop. It allocates nothing, and so need not count references to its arrays."""
    return register_jitable(_nrt=False, forceinline=True, error_model="numpy", fastmath={"reassoc"})(function)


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


def _load_quickly(cache: Any, signature: Any, context: Any) -> Any:
    """numba imports its whole compiler before it loads stored code, which needs only its runtime. That is a fifth of a
    short command."""
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        stored = cache._load_overload(signature, context)
    # Two processes that store different signatures at once can pick the same file.
    return stored if stored and stored.signature.args == signature else None
