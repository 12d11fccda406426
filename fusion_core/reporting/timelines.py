"""The plot of one shot: panels over a shared time axis, independent of the drawn resolution."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fusion_core.arrays import IntArray
from fusion_core.reporting.charts import (
    TEXT_COLOR,
    Chart,
    PlotlyTrace,
    encode_array,
    escape_markup,
)
from fusion_core.reporting.downsampling import TimeSeries

_PANEL_HEIGHT_PX = 66
_PANEL_TITLE_HEIGHT_PX = 26
_MARGINS_PX = {"l": 62, "r": 14, "t": 44, "b": 40}
# Samples are drawn as dots if a curve has at most this many in the time range.
_MAX_MARKER_COUNT = 120
# A self-contained chart keeps every sample within this many samples of a mark.
_MARK_NEIGHBOR_COUNT = 150
_ROUTINE_STATUSES = ("ok", "no_plasma", "outside_flat_top")


@dataclass(frozen=True)
class Curve:
    """`style` holds Plotly trace attributes. A stored chart keeps `max_point_count` samples."""

    name: str
    series: TimeSeries
    color: str = TEXT_COLOR
    style: Mapping[str, Any] = field(default_factory=dict)
    max_point_count: int = 3000

    def to_trace(self, indices: IntArray) -> PlotlyTrace:
        time, values = self.series.get_points(indices)
        min_step = np.diff(self.series.time[indices]).min(initial=np.inf)
        # float32 would merge the times of a fast signal late in a long shot.
        fits_float32 = np.spacing(np.float32(np.abs(time).max(initial=0))) < min_step / 100
        has_markers = 2 < len(indices) <= _MAX_MARKER_COUNT and "fill" not in self.style
        return {
            "name": escape_markup(self.name),
            "x": encode_array(time, "f4" if fits_float32 else "f8"),
            "y": encode_array(values),
            "mode": "lines+markers" if has_markers else "lines",
            "marker": {"size": 4, "color": self.color},
            **self.style,
            "line": {"color": self.color, "width": 1.3, **self.style.get("line", {})},
        }


def create_curve(
    name: str, time: ArrayLike, values: ArrayLike, color: str = TEXT_COLOR, **style: Any
) -> Curve:
    return Curve(name, TimeSeries.from_samples(time, values), color, style)


@dataclass(frozen=True)
class Panel:
    """`curves` are downsampled to the time range; `traces` are drawn as they are.

    A panel with a `signal_name` shows that input signal, which the web app replaces by its
    native samples.
    """

    title: str
    curves: Sequence[Curve] = ()
    traces: Sequence[PlotlyTrace] = ()
    relative_height: float = 1
    axis: Mapping[str, Any] = field(default_factory=dict)
    signal_name: str | None = None


@dataclass(frozen=True)
class Mark:
    """A vertical line through all panels, named in the legend."""

    name: str
    time: float
    color: str = TEXT_COLOR
    dash: str = "solid"

    def to_shape(self) -> dict[str, Any]:
        return {
            "type": "line",
            "name": escape_markup(self.name),
            "showlegend": True,
            "x0": self.time,
            "x1": self.time,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": {"color": self.color, "width": 1.3, "dash": self.dash},
        }


@dataclass(frozen=True)
class Timeline:
    title: str
    panels: Sequence[Panel]
    marks: Sequence[Mark] = ()
    note: str = ""

    def to_chart(self) -> Chart:
        """Return a chart that can be zoomed without a server. Its note states any downsampling."""
        relative_errors = []

        def select_indices(curve: Curve) -> IntArray:
            series = curve.series
            if len(series) <= curve.max_point_count:
                return np.arange(len(series))
            indices = series.downsample_range(-np.inf, np.inf, curve.max_point_count // 12)
            for center in np.searchsorted(series.time, [mark.time for mark in self.marks]):
                neighbors = np.arange(center - _MARK_NEIGHBOR_COUNT, center + _MARK_NEIGHBOR_COUNT)
                indices = np.union1d(indices, neighbors.clip(0, len(series) - 1))
            indices, relative_error = series.refine_indices(indices, curve.max_point_count)
            relative_errors.append(relative_error)
            return indices

        figure = self._build_figure(select_indices)
        times = [curve.series.time for panel in self.panels for curve in panel.curves]
        limits = [float(limit) for time in times for limit in (*time[:1], *time[-1:])]
        if limits := [*limits, *(mark.time for mark in self.marks)]:
            figure["layout"]["xaxis"]["range"] = [min(limits), max(limits)]
        note = self.note
        if relative_errors:
            exception = ", except around the vertical lines" if self.marks else ""
            note += (
                f" Curves are downsampled{exception}: a sample is up to "
                f"{max(relative_errors):.1%} of its signal's range from the drawn curve. "
                "`fusion serve` zooms to every sample."
            )
        return Chart(title=self.title, note=note.strip(), wide=True, figure=figure)

    def to_range_chart(self, start: float, end: float, bucket_count: int) -> Chart:
        """Return a chart of `start` to `end` seconds that is exact at `bucket_count` pixels."""
        figure = self._build_figure(
            lambda curve: curve.series.downsample_range(start, end, bucket_count)
        )
        figure["layout"]["xaxis"]["range"] = [start, end]
        return Chart(title=self.title, note=self.note, wide=True, figure=figure)

    def _build_figure(self, select_indices: Callable[[Curve], IntArray]) -> dict[str, Any]:
        heights_px = [panel.relative_height * _PANEL_HEIGHT_PX for panel in self.panels]
        total_px = sum(heights_px) + _PANEL_TITLE_HEIGHT_PX * len(self.panels)
        layout: dict[str, Any] = {
            "height": total_px + _MARGINS_PX["t"] + _MARGINS_PX["b"],
            "margin": _MARGINS_PX,
            "barmode": "overlay",
            "showlegend": True,
            "annotations": [],
            "shapes": [mark.to_shape() for mark in self.marks],
        }
        data = []
        axis_suffix = ""
        bottom = 1.0
        for index, panel in enumerate(self.panels):
            axis_suffix = str(index + 1) if index else ""
            top = bottom - _PANEL_TITLE_HEIGHT_PX / total_px
            bottom = max(0, top - heights_px[index] / total_px)
            axis = {"domain": [bottom, top], "nticks": 4, "automargin": False}
            layout[f"yaxis{axis_suffix}"] = axis | dict(panel.axis)
            layout["annotations"].append(_create_panel_title(panel.title, top))
            traces = [curve.to_trace(select_indices(curve)) for curve in panel.curves]
            defaults = {"showlegend": False, "meta": {"signal": panel.signal_name}}
            for trace in (*traces, *panel.traces):
                data.append(defaults | trace | {"yaxis": f"y{axis_suffix}"})
        layout["xaxis"] = {
            "title": {"text": "time (s)"},
            "anchor": f"y{axis_suffix}",
            "showspikes": True,
            "automargin": False,
            "exponentformat": "none",
        }
        return {"data": data, "layout": layout}


def create_signal_panel(name: str, unit: str, curve: Curve, relative_height: float = 1) -> Panel:
    title = f"{name} ({unit})" if unit else name
    return Panel(title, [curve], relative_height=relative_height, signal_name=name)


def describe_input_status(predictions: pl.DataFrame) -> str:
    """Return a sentence on the rows of `predictions` with degraded or invalid input, if any."""
    if "status" not in predictions.columns:
        return ""
    status_counts = (
        predictions.filter(~pl.col("status").is_in(_ROUTINE_STATUSES))
        .group_by("status", maintain_order=True)
        .agg(pl.len(), pl.col("time").first())
    )
    parts = [
        f"{status} in {count:,} rows, first at {time:g} s"
        for status, count, time in status_counts.rows()
    ]
    return f"Input status: {'; '.join(parts)}." if parts else ""


def _create_panel_title(title: str, top: float) -> dict[str, Any]:
    return {
        "text": escape_markup(title),
        "showarrow": False,
        "x": 0,
        "xref": "paper",
        "xanchor": "left",
        "y": top,
        "yref": "paper",
        "yanchor": "bottom",
    }
