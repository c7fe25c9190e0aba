"""Where the work runs: in this thread, or wherever joblib is set to."""

import math
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from cpi_engine.errors import CPIError
from cpi_engine.parallel.progress import with_bar

Item = TypeVar("Item")
Result = TypeVar("Result")
TASKS_PER_WORKER = 3


@dataclass(frozen=True)
class Workers:
    """With `in_caller`, `map` leaves a Dask cluster aside and uses threads, so that the data stays where it is."""

    n_jobs: int | None = None
    progress: bool | None = None
    in_caller: bool = False

    def __post_init__(self) -> None:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs != 0):
            raise CPIError(f"n_jobs must be None, a number of threads, or -1 for all cores, not {self.n_jobs!r}.")

    def share_out(self, blocks: Sequence[Item], n_units: int, together: Sequence[int]) -> list[tuple[Item, slice]]:
        """Pair each block with some of the units.

        These are parted only if the blocks are too few for the workers, and only at multiples of a block's `together`.
        """
        n_workers = self._count()
        n_parts = math.ceil(TASKS_PER_WORKER * n_workers / len(blocks)) if n_workers > 1 else 1
        sizes = [math.ceil(n_units / n_parts / least) * least for least in together]
        return [
            (block, slice(start, start + size))
            for block, size in zip(blocks, sizes, strict=True)
            for start in range(0, n_units, size)
        ]

    def all_of(self, function: Callable[[Item], Result], items: Sequence[Item], what: str) -> list[Result]:
        """List the results of `map`. Since all are kept anyway, no thread waits for another's slow item."""
        return list(self.map(function, items, what, n_ahead=len(items)))

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], what: str, n_ahead: int = TASKS_PER_WORKER
    ) -> Iterator[Result]:
        """The results in the order of `items`, so that sums over them do not depend on the worker count.

        `function` holds what all items share. Each thread may be `n_ahead` items ahead of the caller.
        """
        results: Iterator[Result] = map(function, items)
        function = _with_configuration(function)
        if (client := self._client()) is not None and not self.in_caller:
            from cpi_engine.parallel.cluster import map_on_cluster

            results = map_on_cluster(client, function, items)
        elif client is not None:
            results = _on_threads(function, items, _n_threads(self.n_jobs or -1), n_ahead)
        elif self._count() > 1:
            results = self._as_joblib_is_set(function, items, n_ahead)
        return with_bar(results, len(items), what, self.progress)

    def _as_joblib_is_set(
        self, function: Callable[[Item], Result], items: Sequence[Item], n_ahead: int
    ) -> Iterator[Result]:
        import joblib

        backend = joblib.parallel.get_active_backend(prefer="threads")[0]
        if getattr(backend, "uses_threads", False):
            return _on_threads(function, items, self._count(), n_ahead)
        calls = (joblib.delayed(function)(item) for item in items)
        if not backend.supports_return_generator:
            return iter(joblib.Parallel(self.n_jobs)(calls))
        return _closing_quietly(joblib.Parallel(self.n_jobs, return_as="generator")(calls))

    @contextmanager
    def hosting(self, functions: Sequence[Callable[..., Any]]) -> Iterator[tuple[list[Callable[..., Any]], "Workers"]]:
        """The same functions, which run on the Dask cluster if there is one; and workers enough to keep it busy with
        calls of them. The cluster sees only the arguments of each call."""
        if (client := self._client()) is None:
            yield list(functions), self
            return
        from cpi_engine.parallel.cluster import n_threads, on_workers

        with on_workers(client, list(map(_with_configuration, functions))) as submitting:
            waiting = replace(self, n_jobs=n_threads(client) + 1, in_caller=True)
            yield [partial(_result_of, submit) for submit in submitting], waiting

    def _count(self) -> int:
        if not self._uses_joblib():
            return 1
        import joblib

        return int(joblib.effective_n_jobs(self.n_jobs) if self._client() is None else max(self.n_jobs or 1, 1))

    def _uses_joblib(self) -> bool:
        """Without joblib loaded, no backend can have been chosen, and the command starts sooner."""
        return self.n_jobs != 1 and (self.n_jobs is not None or "joblib" in sys.modules)

    def _client(self) -> Any:
        return getattr(_backend(), "client", None) if self._uses_joblib() else None


def _on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int, n_ahead: int
) -> Iterator[Result]:
    """Yield the results in their order, while the threads work ahead.

    joblib would sleep for 10 ms whenever a result is not yet there. An executor's threads would hold up the exit.
    """
    from multiprocessing.pool import ThreadPool

    from joblib import parallel_config

    def settle(future: Future[Result], item: Item) -> None:
        try:
            with parallel_config(backend="threading"):  # a model with its own n_jobs must not start processes here
                future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)

    waiting = deque[Future[Result]]()
    with ThreadPool(max(min(n_threads, len(items)), 1)) as pool:
        for item in items:
            waiting.append(Future())
            pool.apply_async(settle, (waiting[-1], item))
            if len(waiting) > n_ahead * n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _n_threads(n_jobs: int) -> int:
    """Count this machine's threads as joblib does, for which -1 means one for each core."""
    import joblib

    return n_jobs if n_jobs > 0 else max(int(joblib.cpu_count()) + 1 + n_jobs, 1)


def _with_configuration(function: Callable[..., Result]) -> Callable[..., Result]:
    """Let the function run under this thread's configuration of scikit-learn, which other threads do not share."""
    sklearn = sys.modules.get("sklearn")
    return function if sklearn is None else partial(_call_configured, sklearn.get_config(), function)


def _call_configured(configuration: dict[str, Any], function: Callable[..., Result], *arguments: Any) -> Result:
    from sklearn import config_context

    with config_context(**configuration):
        return function(*arguments)


def _backend() -> Any:
    import joblib

    return joblib.parallel.get_active_backend()[0]


def _result_of(submit: Callable[..., Any], *arguments: Any) -> Any:
    return submit(*arguments).result()


def _closing_quietly(results: Generator[Result, None, None]) -> Iterator[Result]:
    """After an error or Ctrl-C, joblib would warn of the results that were not used."""
    try:
        for result in results:  # noqa: UP028  `yield from` would close them first
            yield result
    except GeneratorExit:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            results.close()
        raise
