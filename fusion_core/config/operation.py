"""Settings for schedules, notifications and distributed execution. No result depends on them."""

from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from fusion_core.config.base import Config, Name
from fusion_core.errors import format_suggestion

type StepName = Literal["ingest", "split", "rebuild-knowledge-base", "train", "evaluate"]


def _validate_timezone(timezone: str) -> str:
    timezones = available_timezones()
    if timezone not in timezones:
        suggestion = format_suggestion(timezone, sorted(timezones))
        raise ValueError(f"{timezone} is not a time zone. {suggestion}")
    return timezone


class ScheduleConfig(Config):
    """`cron` schedules the nightly flow, and `steps` the flows of single steps."""

    cron: str | None = "0 2 * * *"
    steps: dict[StepName, str] = {}
    timezone: Annotated[str, AfterValidator(_validate_timezone)] = "UTC"
    name: Name | None = None
    port: int = Field(4200, ge=1, le=65_535)


class OperationConfig(Config):
    notify: Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")] | None = None
    silent_days: float = Field(14, gt=0)
    old_days: float = Field(90, gt=0)
    dask_scheduler: str | None = None
    git_remote: Name | None = None
