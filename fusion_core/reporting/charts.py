"""Plotly figures as plain JSON. Plotly interprets markup in names, so every name is escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from numpy.typing import ArrayLike

from fusion_core.arrays import FloatArray
from fusion_core.storage.documents import Document, Record

type PlotlyTrace = dict[str, Any]

COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7f7f7f", "#b8a900")
ALERT_COLOR = "#c62828"
TEXT_COLOR = "#1c2430"
MUTED_COLOR = "#6b7686"
GUIDE_LINE = {"color": "#999", "dash": "dot", "width": 1}
WORST_SHOT_COUNT = 8


class Chart(Record):
    """`figure` holds Plotly's `data` and `layout`. A `wide` chart spans the page."""

    title: str
    figure: dict[str, Any]
    note: str = ""
    wide: bool = False


class StudyCharts(Document):
    """A study's evaluation charts, and plots of the shots with the largest errors."""

    data: str
    charts: tuple[Chart, ...] = ()
    shots: tuple[Chart, ...] = ()


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def escape_markup(text: str) -> str:
    return escape(text)


def encode_array(values: ArrayLike, dtype: str = "f4") -> dict[str, str]:
    """Return `values` as a Plotly typed array, which is smaller than JSON and allows NaN."""
    array = np.asarray(values, f"<{dtype}", order="C")
    shape = {"shape": ", ".join(map(str, array.shape))} if array.ndim > 1 else {}
    return {"dtype": dtype, "bdata": b64encode(array.tobytes()).decode(), **shape}


def create_line_trace(
    name: str, x: ArrayLike, y: ArrayLike, color_index: int = 0, **attributes: Any
) -> PlotlyTrace:
    return {
        "name": escape_markup(name),
        "x": encode_array(x),
        "y": encode_array(y),
        "mode": "lines",
        "line": {"color": get_color(color_index), "width": 1.5},
        **attributes,
    }


def create_curve_chart(
    title: str,
    x_title: str,
    y_title: str,
    traces: Sequence[PlotlyTrace],
    note: str = "",
    *,
    xaxis: Mapping[str, Any] = {},
    yaxis: Mapping[str, Any] = {},
    height_px: int = 300,
) -> Chart:
    layout = {
        "xaxis": {"title": {"text": escape_markup(x_title)}, **xaxis},
        "yaxis": {"title": {"text": escape_markup(y_title)}, **yaxis},
        "showlegend": len(traces) > 1,
        "height": height_px,
    }
    return Chart(title=title, note=note, figure={"data": traces, "layout": layout})


def create_rate_chart(
    title: str,
    x_title: str,
    y_title: str,
    traces: Sequence[PlotlyTrace],
    diagonal_name: str = "",
    note: str = "",
) -> Chart:
    """Plot one fraction against another. `diagonal_name` adds the line y = x under that name."""
    if diagonal_name:
        traces = [*traces, create_line_trace(diagonal_name, [0, 1], [0, 1], line=GUIDE_LINE)]
    axis = {"range": [-0.02, 1.02]}
    return create_curve_chart(title, x_title, y_title, traces, note, xaxis=axis, yaxis=axis)


def create_confusion_chart(
    true_names: Sequence[str], predicted_names: Sequence[str], counts: FloatArray, unit: str
) -> Chart:
    row_fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    heatmap = {
        "type": "heatmap",
        "x": [escape_markup(name) for name in predicted_names],
        "y": [escape_markup(name) for name in true_names],
        "z": row_fractions.round(4).tolist(),
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "text": [[f"{count:,.0f}" for count in row] for row in counts],
        "texttemplate": "%{text}",
        "colorscale": [[0, "#f5f9fc"], [1, COLORS[0]]],
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{z:.1%} of %{y}<extra></extra>",
    }
    return create_curve_chart(
        "Confusion matrix",
        "predicted",
        "labeled",
        [heatmap],
        f"Counts of {unit}, shaded by their fraction of each row.",
        xaxis={"type": "category"},
        yaxis={"type": "category", "autorange": "reversed"},
    )
