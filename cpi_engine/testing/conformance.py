"""Running the checks of an adapter, and telling what failed."""

import warnings
from typing import Any

from cpi_engine.models import Adapter, Training, open_model, registry
from cpi_engine.testing.case import Case, Skipped
from cpi_engine.testing.checks import CHECKS

# After a failure of one of these, all later checks would fail for the same cause.
PREREQUISITES = ("accepts_its_model", "loads")
NEEDS_THE_RIGHT_LEAVES = ("leaves_match_on", "predicts_as_the_library", "bags_fit_the_record")


def check_adapter(
    adapter: Adapter | str,
    model: Any,
    X: Any,
    y: Any,
    *,
    prediction: Any = None,
    fit_weight: Any = None,
    **options: Any,
) -> dict[str, str]:
    """Check an adapter on one fitted model and its training data.

    Parameters
    ----------
    adapter
        An adapter, which need not be installed, or the name of an installed one.
    model, X, y, fit_weight, **options
        As for `load_forest`.
    prediction
        What the library predicts for X: numbers or class shares. By default the adapter's `native_predict` is asked.

    Returns
    -------
    dict
        Each check's name, and ``"passed"`` or why it was skipped.

    Raises
    ------
    AssertionError
        Naming each cause once, with the first check that it failed.

    Examples
    --------
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> from cpi_engine.testing import check_adapter
    >>> check_adapter("sklearn", model, X, y)["leaves_match"]
    'passed'
    """
    chosen = registry().named(adapter) if isinstance(adapter, str) else adapter
    case = Case(chosen, open_model(model).model, Training(X, y, fit_weight), prediction, options)
    outcomes: dict[str, str] = {}
    failures: dict[str, str] = {}
    for name, check in CHECKS.items():
        if failures.keys() & PREREQUISITES or ("leaves_match" in failures and name.startswith(NEEDS_THE_RIGHT_LEAVES)):
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                problem = check(case)
        except Skipped as reason:
            outcomes[name] = f"skipped: {reason}"
            continue
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if not problem:
            outcomes[name] = "passed"
        elif problem not in failures.values():
            failures[name] = problem
    if failures:
        n_waiting = len(CHECKS) - len(outcomes) - len(failures)
        waiting = f" {n_waiting} more can be judged once that is mended." if n_waiting else ""
        lines = [f"{name}: {problem}" for name, problem in failures.items()]
        raise AssertionError(
            "\n".join([f"The adapter failed {len(failures)} of {len(CHECKS)} checks.{waiting}", *lines])
        )
    return outcomes
