import os
import threading

import joblib
import pytest

from cpi_engine.parallel.workers import TASKS_PER_WORKER, Workers


def test_results_keep_their_order_while_items_run_side_by_side():
    second_is_done = threading.Event()

    def work(item):
        assert item > 0 or second_is_done.wait(60)
        second_is_done.set()
        return item

    assert list(Workers(2).map(work, range(50), "items")) == list(range(50))


def test_threads_stay_only_a_few_items_ahead():
    started = []
    results = Workers(2).map(started.append, range(100), "items")
    next(results)
    assert len(started) <= 2 * TASKS_PER_WORKER + 1


@pytest.mark.parametrize("kind", [ValueError, SystemExit, KeyboardInterrupt])
def test_whatever_an_item_raises_reaches_the_caller(kind):
    def work(item):
        raise kind

    with pytest.raises(kind):
        list(Workers(2).map(work, range(9), "items"))


def test_joblibs_configuration_sets_the_number_of_threads():
    with joblib.parallel_config(n_jobs=2):
        threads = set(Workers().map(lambda _: threading.get_ident(), range(9), "items"))
    assert threading.get_ident() not in threads


def test_work_within_a_thread_stays_in_this_process():
    def processes(_):
        return set(joblib.Parallel(2)(joblib.delayed(os.getpid)() for _ in range(4)))

    assert list(Workers(2).map(processes, range(2), "items")) == [{os.getpid()}] * 2
