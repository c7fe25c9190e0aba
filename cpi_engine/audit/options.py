"""The keywords of the comparison and the report: those of `explain`, and those of `importance` for forests."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from cpi_engine.measures.explain_options import ExplainOptions
from cpi_engine.measures.options import Options


@dataclass(frozen=True)
class AuditOptions:
    whole: ExplainOptions
    per_tree: Options

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "AuditOptions":
        for_whole, for_trees = ({field.name for field in fields(each)} for each in (ExplainOptions, Options))
        per_tree = {name: value for name, value in keywords.items() if name in for_trees or name not in for_whole}
        return cls(
            per_tree=Options.from_keywords(per_tree | {"rows": keywords.get("rows") or "oob"}),
            whole=ExplainOptions(
                **{name: value for name, value in keywords.items() if name in for_whole - {"per_row"}}
            ),
        )

    @property
    def suit_single_trees(self) -> bool:
        """Whether `importance` could score the same rows, and take them to be what `explain` does."""
        whole = self.whole
        only_for_whole = whole.cv, whole.clusters, whole.order, whole.exposure, whole.offset
        return all(keyword is None for keyword in only_for_whole) and not (whole.cutoff and whole.loss == "error_rate")
