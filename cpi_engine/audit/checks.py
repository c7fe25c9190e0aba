"""The checks made on each model of a report."""

from cpi_engine.audit.model import AuditedModel
from cpi_engine.engine import TreeLoop
from cpi_engine.measures.explanation import NotedExplanation
from cpi_engine.models import Finding, bags_finding, leaves_finding
from cpi_engine.results import performance


def explanation_checks(explanation: NotedExplanation) -> list[Finding]:
    info = explanation.result.info
    how = f"from its own predict. {info['path_reason']}" if info["path_reason"] else "from its trees"
    rows = {
        "oob": "they match the model's record of its training data, and each is predicted by trees that left it out",
        "cv": "each is predicted by a copy of the model that was fitted without it",
        "held_out": "no sign that the model has seen them. Only tree models keep a record that can prove it",
    }[info["rows"]]
    seen = next((note.text for note in explanation.notes if note.code == "likely_training_rows"), None)
    better = info["constant_loss"] is None or info["model_loss"] < info["constant_loss"]
    return [
        Finding("rows", "FAILED" if seen else "ok", seen or rows),
        Finding("predictions", "ok", f"they come {how}"),
        Finding("accuracy", "ok" if better else "FAILED", performance(info)),
    ]


def forest_checks(audited: AuditedModel, loop: TreeLoop) -> list[Finding]:
    """List the checks of a loop that has run, and so has passed the check of its rows."""
    forest, source = loop.forest, audited.model.source
    structure = Finding("structure", "ok", f"all {len(forest.trees)} trees are well formed")
    leaves = leaves_finding(source.model, forest, audited.model.X, **source.arguments)
    return [structure, leaves] if loop.study.sample.held_out else [structure, leaves, bags_finding(forest)]
