"""Pictures for the report."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

from cpi_engine.plots.canvas import new_figure


def picture(draw: Callable[..., Any]) -> dict[str, Any]:
    """An image, so that nothing in it can run. The browser sets its text, in any script that it has a font for."""
    from matplotlib import rc_context

    figure, svg = new_figure(), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return {"source": source, "width": round(figure.get_figwidth() * 96)}
