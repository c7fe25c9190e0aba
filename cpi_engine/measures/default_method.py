"""The default of `importance`: the published grid where it works, and otherwise the matched method."""

from dataclasses import replace

from cpi_engine.engine import NotedImportance, TreeLoop
from cpi_engine.sampling import Grid, Matched
from cpi_engine.text import listing

LEAST_MOVABLE = 0.5


def run_default_method(loop: TreeLoop) -> NotedImportance:
    # All features decide, so that asking for some of them never changes their values.
    study = loop.study
    is_whole = study.units == study.all_units and not loop.scorer.per_row
    scorer = replace(loop.scorer, study=replace(study, units=study.all_units), per_row=False)
    by_grid = replace(loop, scorer=scorer).run([Grid()])[0]
    movable = by_grid.result.diagnostics["movable"]
    stuck = movable.index[movable < LEAST_MOVABLE]
    if stuck.empty:
        return by_grid if is_whole else loop.run([Grid()])[0]
    matched = loop.run([Matched()])[0]
    matched.result.info["grid_failed_for"] = stuck.tolist()
    matched.result.info["notes"].append(
        f"Under the published grid, fewer than half of the rows could move for {listing(stuck)}, which would make the "
        'values far too small. So all are those of the matched method. For the grid, pass method="grid" '
        "(--method grid)."
    )
    return matched
