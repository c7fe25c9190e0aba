"""The explainer of ``interpret.ext.blackbox``."""

from collections.abc import Mapping
from typing import Any


class ConditionalImportance:
    """Explains any model for InterpretML. The arguments are those of `cpi_engine.explain`.

    Without `rows` or `cv`, X and y must be the training data of a random forest.
    """

    explainer_type = "blackbox"
    available_explanations = ("global", "local")

    def __init__(self, model: Any, X: Any, y: Any, **keywords: Any) -> None:
        self.model, self.X, self.y = model, X, y
        self.keywords: Mapping[str, Any] = keywords

    def explain_global(self, name: str = "Conditional importance") -> Any:
        """Return the importances, and each feature's effect. Its `result` is the whole `cpi_engine.Explanation`."""
        import cpi_engine as cpi
        from cpi_hosts.views import GlobalView

        return GlobalView(cpi.explain(self.model, self.X, self.y, **self.keywords), name)

    def explain_local(self, X: Any, y: Any = None, name: str = "Contributions", *, output: Any = None) -> Any:
        """Return the `contributions` of these rows, against the explainer's own. y is only shown beside them."""
        import cpi_engine as cpi
        from cpi_hosts.views import LocalView

        shared = {key: value for key, value in self.keywords.items() if key in ("groups", "random_state", "n_jobs")}
        return LocalView(cpi.contributions(self.model, X, background=self.X, output=output, **shared), y, name)
