"""The file and the text of the frame that `structure_importance` returns, with one `measure` as the importance."""

import pandas as pd

from cpi_engine.results.display import Page
from cpi_engine.results.result import READERS, Content, by_label, from_labels, header

FILE_FORMAT = "cpi-structure"
READERS[FILE_FORMAT] = 1, lambda content: from_labels(content["measures"], "feature")


def structure_outputs(measures: pd.DataFrame, measure: str) -> tuple[Page, pd.DataFrame, Content]:
    """Return the page, the main table and the file's content."""
    values = measures[measure].sort_values(ascending=measure == "minimal_depth", kind="stable").rename("importance")
    heading = f"Importance from the trees' splits, in the order of {measure}"
    page = Page(heading, {"": measures.loc[values.index]}, ["A lower minimal_depth is more important."])
    content = header(FILE_FORMAT, 1) | {"values": by_label(values), "measures": by_label(measures)}
    return page, values.to_frame().join(measures), content
