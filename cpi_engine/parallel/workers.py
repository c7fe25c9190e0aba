"""Where the work runs: in this thread, or wherever joblib is set to."""

import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cpi_engine.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    progress: bool | None = None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], what: str) -> Iterator[Result]:
        """The results in the order of `items`, so that sums over them do not depend on the worker count.

        `function` holds what all items share.
        """
        results: Iterator[Result] = map(function, items)
        # Without joblib loaded, no backend can have been chosen, and the command starts sooner.
        if self.n_jobs != 1 and (self.n_jobs is not None or "joblib" in sys.modules):
            import joblib

            if client := getattr(joblib.parallel.get_active_backend()[0], "client", None):
                from cpi_engine.parallel.cluster import map_on_cluster

                results = map_on_cluster(client, function, items)
            elif joblib.effective_n_jobs(self.n_jobs) > 1:
                pool = joblib.Parallel(n_jobs=self.n_jobs, prefer="threads", return_as="generator")
                results = _closing_quietly(pool(joblib.delayed(function)(item) for item in items))
        return track(results, len(items), what, self.progress)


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
