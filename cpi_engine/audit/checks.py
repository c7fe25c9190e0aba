"""The checks made on each model of a report."""

from cpi_engine.audit.model import AuditedModel
from cpi_engine.engine import TreeLoop
from cpi_engine.models import Finding, bags_finding, leaves_finding
from cpi_engine.verify import LIKELY_OVERLAP


def checks(audited: AuditedModel, loop: TreeLoop) -> list[Finding]:
    """For a loop that has run, and so has passed the check of its rows."""
    forest, source = audited.forest, audited.source
    structure = Finding("structure", "ok", f"all {len(forest.trees)} trees are well formed")
    leaves = leaves_finding(source.model, forest, audited.X, **source.arguments)
    if not loop.study.sample.held_out:
        return [structure, leaves, bags_finding(forest)]
    if LIKELY_OVERLAP in loop.warnings:
        return [structure, leaves, Finding("rows", "FAILED", LIKELY_OVERLAP)]
    detail = "no sign that these rows were used in training. The test is statistical, and can miss a few"
    return [structure, leaves, Finding("rows", "ok", detail)]
