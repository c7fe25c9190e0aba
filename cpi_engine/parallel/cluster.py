"""Work on a Dask cluster.

joblib would send the shared data with every batch, and what it scatters is lost with its worker. A worker plugin
reaches each worker once, also one that joins later or restarts.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import WorkerPlugin, get_worker

TASKS_PER_THREAD = 4


class _Shared(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self.functions = functions


def _apply(plugin: str, index: int, *arguments: Any) -> Any:
    return get_worker().plugins[plugin].functions[index](*arguments)


def n_threads(client: Any) -> int:
    return max(sum(client.nthreads().values()), 1)


@contextmanager
def on_workers(client: Any, functions: Sequence[Callable[..., Any]]) -> Iterator[list[Callable[..., Any]]]:
    """For each function, one that sends its arguments to a worker and returns a future."""
    name = f"cpi-engine-{uuid4().hex}"

    def submit(index: int, *arguments: Any) -> Any:
        return client.submit(partial(_apply, name, index, *arguments), key=f"{name}-{uuid4().hex}")

    client.register_plugin(_Shared(functions), name=name)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a tree is sent once, however large
            yield [partial(submit, index) for index in range(len(functions))]
    finally:
        client.unregister_worker_plugin(name)


def map_on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Only a few items are under way at a time, so that the scheduler never holds them all."""
    waiting, max_waiting = deque[Any](), TASKS_PER_THREAD * n_threads(client)
    with on_workers(client, [function]) as (submit,):
        try:
            for item in items:
                waiting.append(submit(item))
                if len(waiting) >= max_waiting:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            client.cancel(list(waiting))
