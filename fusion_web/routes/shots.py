"""Stored shots and their signals."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from fusion_core.errors import DataError, format_suggestion
from fusion_core.metrics.estimates import get_data_kind
from fusion_web.services import SharedServices
from fusion_web.shot_catalog import ShotList, ShotQuery
from fusion_web.shot_figures import FigureQuery, ShotFigure, TimeRangeQuery, get_signal_unit
from fusion_web.similar_shots import SimilarShots

router = APIRouter(prefix="/devices/{device}/shots", tags=["Shots"])


class SignalDescription(BaseModel):
    name: str
    unit: str
    quality_flag: str | None


class ShotDetails(BaseModel):
    """`is_test_shot` holds if any study tests on the shot; `split` is that of one study."""

    device: str
    shot: int
    data: str
    start_s: float
    end_s: float
    step_s: float
    sample_count: int
    signals: list[SignalDescription]
    metadata: dict[str, str]
    split: str | None
    verdict: str | None
    reason: str | None
    is_test_shot: bool


class SignalQuery(TimeRangeQuery):
    name: list[str] = Field([], description="Signals to return; default: all.")


class SignalSamples(BaseModel):
    """A null value marks a gap. The range includes one sample beyond each limit."""

    unit: str
    is_downsampled: bool
    time: list[float]
    values: list[float | None]


@router.get("")
def list_shots(
    services: SharedServices, device: str, query: Annotated[ShotQuery, Query()]
) -> ShotList:
    """Search and filter a device's shots. Label edits appear before the next run."""
    return services.catalog.list_shots(device, query)


@router.get("/{shot}")
def get_shot(
    services: SharedServices, device: str, shot: int, study: str | None = None
) -> ShotDetails:
    index, record = services.reader.get_shot_record(device, shot)
    stored_shot = services.reader.load_shot(device, shot).shot
    row = services.catalog.load_table(device, study).row(
        by_predicate=pl.col("shot") == shot, named=True
    )
    signals = [
        SignalDescription(
            name=name,
            unit=get_signal_unit(index, name),
            quality_flag=record.quality_flags.get(name),
        )
        for name in stored_shot.signals
    ]
    return ShotDetails(
        device=device,
        shot=shot,
        data=get_data_kind(index.data_schema.simulated),
        start_s=record.start,
        end_s=record.end,
        step_s=record.finest_step or record.step,
        sample_count=len(stored_shot.time),
        signals=signals,
        metadata=index.metadata.get(shot, {}),
        split=row["split"],
        verdict=row["verdict"],
        reason=row["reason"],
        is_test_shot=shot in services.reader.list_test_shots(device),
    )


@router.get("/{shot}/signals")
def get_signals(
    services: SharedServices, device: str, shot: int, query: Annotated[SignalQuery, Query()]
) -> dict[str, SignalSamples]:
    """Return native samples in a time range."""
    index, record = services.reader.get_shot_record(device, shot)
    start, end = query.get_limits(record.start, record.end)
    series_by_name = services.reader.load_shot(device, shot).series_by_name
    samples = {}
    for name in dict.fromkeys(query.name or series_by_name):
        if (series := series_by_name.get(name)) is None:
            raise DataError(f"Unknown signal {name!r}. {format_suggestion(name, series_by_name)}")
        time, values = series.get_points(series.downsample_range(start, end, query.width))
        samples[name] = SignalSamples(
            unit=get_signal_unit(index, name),
            is_downsampled=series.is_downsampled(start, end, query.width),
            time=time.tolist(),
            values=pl.Series(values).fill_nan(None).to_list(),
        )
    return samples


@router.get("/{shot}/figure")
def get_figure(
    services: SharedServices, device: str, shot: int, query: Annotated[FigureQuery, Query()]
) -> ShotFigure:
    """Return a Plotly figure of a time range: a champion's output over the native signals."""
    return services.figures.build_figure(device, shot, query)


@router.get("/{shot}/similar")
def list_similar_shots(
    services: SharedServices, device: str, shot: int, study: str
) -> SimilarShots:
    return services.similar_shots.find_similar_shots(study, device, shot)
