"""Where the work runs: in this thread, or wherever joblib is set to."""

import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

from cpi_engine.errors import CPIError

Item = TypeVar("Item")
Result = TypeVar("Result")
PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs != 0):
            raise CPIError(f"n_jobs must be None, a number of threads, or -1 for all cores, not {self.n_jobs!r}.")

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], what: str) -> Iterator[Result]:
        """The results in the order of `items`, so that sums over them do not depend on the worker count.

        `function` holds what all items share.
        """
        results: Iterator[Result] = map(function, items)
        # Without joblib loaded, no backend can have been chosen, and the command starts sooner.
        if self.n_jobs != 1 and (self.n_jobs is not None or "joblib" in sys.modules):
            import joblib

            backend = joblib.parallel.get_active_backend()[0]
            if client := getattr(backend, "client", None):
                from cpi_engine.parallel.cluster import map_on_cluster

                results = map_on_cluster(client, function, items)
            elif joblib.effective_n_jobs(self.n_jobs) > 1 and not backend.supports_return_generator:
                results = iter(joblib.Parallel(n_jobs=self.n_jobs)(joblib.delayed(function)(item) for item in items))
            elif joblib.effective_n_jobs(self.n_jobs) > 1:
                pool = joblib.Parallel(n_jobs=self.n_jobs, prefer="threads", return_as="generator")
                results = _closing_quietly(pool(joblib.delayed(function)(item) for item in items))
        return self._with_progress(results, len(items), what)

    def _with_progress(self, results: Iterator[Result], total: int, what: str) -> Iterator[Result]:
        """Unless it was asked for, the bar appears only if someone is watching and the work takes a while."""
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not (watched if self.progress is None else self.progress):
            return results
        from tqdm import tqdm

        return iter(tqdm(results, what, total, delay=0 if self.progress else PATIENCE_SECONDS))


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
