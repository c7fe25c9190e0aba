"""The evaluator of ``mlflow.models.evaluate(..., evaluators="cpi")``."""

from typing import Any


class Evaluator:
    """Has the interface of MLflow's `ModelEvaluator`. Its configuration holds the keywords of `cpi.report`."""

    def __init__(self) -> None:
        self.n_times_asked = 0

    def can_evaluate(self, **_: Any) -> bool:
        """Agree only if the user has named this evaluator.

        MLflow does not say so. But it asks one that was named once, before it runs it. Where none is named, it first
        asks all that are installed, and so asks twice. Before version 3 the two cases may look alike.
        """
        import mlflow

        self.n_times_asked += 1
        return self.n_times_asked == 1 and int(mlflow.__version__.partition(".")[0]) >= 3

    def evaluate(self, **given: Any) -> Any:
        from cpi_hosts.evaluation import evaluate

        return evaluate(**given)
