"""The figure of a stored shot: the champion's timeline over the native signals."""

from dataclasses import replace

from pydantic import BaseModel, Field, FiniteFloat

from fusion_core.errors import DataError
from fusion_core.physics.units import get_si_conversion
from fusion_core.reporting.charts import TEXT_COLOR, Chart
from fusion_core.reporting.timelines import Curve, Panel, Timeline, create_signal_panel
from fusion_core.shots.shot import Outcome
from fusion_core.shots.store import StoreIndex
from fusion_web.cache import VersionedCache
from fusion_web.labels import get_source_outcome
from fusion_web.workspace_reader import WorkspaceReader

_MAX_CACHED_TIMELINE_COUNT = 8


class TimeRangeQuery(BaseModel):
    start: FiniteFloat | None = Field(None, description="Seconds; default: the first sample.")
    end: FiniteFloat | None = Field(None, description="Seconds; default: the last sample.")
    width: int = Field(
        1000,
        ge=1,
        le=100_000,
        description="Time buckets. A range of more than 4 samples per bucket is reduced to each "
        "bucket's first, lowest, highest and last sample.",
    )

    def get_limits(self, first_time: float, last_time: float) -> tuple[float, float]:
        start = first_time if self.start is None else self.start
        end = last_time if self.end is None else self.end
        if start > end:
            raise DataError(f"start={start:g} is after end={end:g}.")
        return start, end


class FigureQuery(TimeRangeQuery):
    study: str | None = Field(None, description="The study whose champion's output is plotted.")
    predictions: bool = True
    causal: bool = False
    hide: list[str] = Field([], description="Signals to leave out.")


class ShotFigure(BaseModel):
    chart: Chart
    is_downsampled: bool


def get_signal_unit(index: StoreIndex, name: str) -> str:
    config = index.data_schema.table_schema.signals.get(name)
    return get_si_conversion(config.unit)[1] if config else ""


class ShotFigureBuilder:
    def __init__(self, reader: WorkspaceReader) -> None:
        self._reader = reader
        self._timelines = VersionedCache[Timeline](_MAX_CACHED_TIMELINE_COUNT)

    def build_figure(self, device: str, number: int, query: FigureQuery) -> ShotFigure:
        index, record = self._reader.get_shot_record(device, number)
        start, end = query.get_limits(record.start, record.end)
        timeline = Timeline(f"Shot {number}", [])
        if query.study and query.predictions:
            timeline = self._load_model_timeline(device, number, query.study, query.causal)
        series_by_name = self._reader.load_shot(device, number).series_by_name

        def create_native_panel(name: str, color: str = TEXT_COLOR, height: float = 1.2) -> Panel:
            curve = Curve(name, series_by_name[name], color, {"line": {"width": 1}})
            return create_signal_panel(name, get_signal_unit(index, name), curve, max(height, 1.2))

        panels = [
            create_native_panel(panel.signal_name, panel.curves[0].color, panel.relative_height)
            if panel.signal_name in series_by_name
            else panel
            for panel in timeline.panels
        ]
        plotted_names = {panel.signal_name for panel in panels}
        panels += [create_native_panel(n) for n in series_by_name if n not in plotted_names]
        panels = [panel for panel in panels if panel.signal_name not in query.hide]
        is_downsampled = any(
            curve.series.is_downsampled(start, end, query.width)
            for panel in panels
            for curve in panel.curves
        )
        chart = replace(timeline, panels=panels).to_range_chart(start, end, query.width)
        return ShotFigure(chart=chart, is_downsampled=is_downsampled)

    def _load_model_timeline(self, device: str, number: int, study: str, causal: bool) -> Timeline:
        reader = self._reader
        key = reader.get_shot_key(study, device, number)
        if reader.workspace.find_champion(study) is None:
            return Timeline(f"Shot {number}", [], note=f"{study} has no champion yet.")
        served = reader.load_champion_model(study)
        index, record = reader.get_shot_record(device, number)
        edited = reader.open_edit_store(device).load_history(number).labels.disruption
        outcome = get_source_outcome(index, number)
        if edited:
            outcome = Outcome(t_disrupt=edited.t_disrupt, origin="edit")

        def create_timeline() -> Timeline:
            # The app draws the state labels itself, so the model's timeline gets none.
            stored_shot = reader.load_shot(device, number).shot
            shot = replace(stored_shot, number=key, outcome=outcome, states=None)
            held_out_model = served.model.select_held_out_model(key)
            model = held_out_model or served.model
            try:
                resampled = model.resample_and_validate(shot)
            except DataError as error:
                return Timeline(f"Shot {number}", [], note=f"No prediction: {error}.")
            timeline = served.task.create_timeline(model, resampled, causal=causal)
            origin = f"Champion {served.champion.run}"
            if held_out_model is None:
                origin += ", which was fitted on this shot"
            elif held_out_model is not served.model:
                origin += ", out of fold"
            return replace(timeline, note=f"{origin}. {timeline.note}")

        version = (served.champion.model, record.digest, outcome)
        return self._timelines.get_value((study, key, causal), version, create_timeline)
