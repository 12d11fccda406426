"""Predictions for uploaded files."""

import json
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import APIRouter, Header, Query, Response, UploadFile
from pydantic import BaseModel, Field

from fusion_core.errors import DataError
from fusion_core.metrics.estimates import get_data_kind
from fusion_core.readers.shot_loading import add_shot_column, read_shots_from_file
from fusion_core.reporting.charts import Chart
from fusion_web.services import SharedServices
from fusion_web.uploads import store_upload
from fusion_web.workspace_reader import ServedModel

router = APIRouter(tags=["Predictions"])
_MAX_PLOT_COUNT = 30


class PredictionOptions(BaseModel):
    causal: bool = Field(False, description="Use only earlier samples for each row.")
    explain: bool = Field(False, description="Add the columns of `fusion predict --explain`.")
    plot: bool = Field(
        False, description=f"Add a chart for each of {_MAX_PLOT_COUNT} shots at most."
    )
    table: Literal["intervals", "elms"] | None = Field(
        None, description="Return a state study's intervals or single ELMs instead of its rows."
    )


class PredictionResponse(BaseModel):
    """`predictions` has the rows of `fusion predict`, and `errors` a message per refused shot."""

    study: str
    run: str
    data: str
    warnings: list[str]
    errors: list[str]
    charts: list[Chart]
    predictions: list[dict[str, Any]]


@dataclass
class _FilePrediction:
    tables: list[pl.DataFrame] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@router.post(
    "/studies/{study}/predict",
    response_model=PredictionResponse,
    responses={
        200: {"content": {"text/csv": {}}},
        207: {"model": PredictionResponse, "description": "Some of the file's shots are refused"},
    },
)
def predict_upload(
    services: SharedServices,
    study: str,
    file: UploadFile,
    options: Annotated[PredictionOptions, Query()],
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """Predict every shot in `file` with the current champion, as `fusion predict` does.

    `Accept: text/csv` gives CSV, with the run, warnings and errors as JSON in the headers
    `Fusion-Run`, `Fusion-Warnings` and `Fusion-Errors`.
    """
    served = services.reader.load_champion_model(study)
    with store_upload(file) as path:
        result = _predict_file(served, path, options)
    if not result.tables:
        raise DataError(" ".join(result.errors[:10]))
    status_code = 207 if result.errors else 200
    table = pl.concat(result.tables)
    body = BytesIO()
    if "text/csv" in accept.lower():
        table.write_csv(body)
        headers = {
            "Fusion-Run": json.dumps(served.champion.run),
            "Fusion-Warnings": json.dumps(result.warnings[:10]),
            "Fusion-Errors": json.dumps(result.errors[:10]),
        }
        return Response(body.getbuffer(), status_code, headers, "text/csv")
    envelope = PredictionResponse(
        study=study,
        run=served.champion.run,
        data=get_data_kind(served.model.metadata.data_schema.simulated),
        warnings=result.warnings,
        errors=result.errors,
        charts=result.charts,
        predictions=[],
    )
    # polars writes the rows in place of the empty list, without a Python object for each value.
    body.write(envelope.model_dump_json().encode().removesuffix(b"[]}"))
    table.write_json(body)
    body.write(b"}")
    return Response(body.getbuffer(), status_code, media_type="application/json")


def _predict_file(served: ServedModel, path: Path, options: PredictionOptions) -> _FilePrediction:
    model = served.model
    result = _FilePrediction()
    shots = read_shots_from_file(path, model.metadata.data_schema.table_schema)
    for prediction in model.predict_each(path.name, shots, options.causal, options.explain):
        if isinstance(prediction, DataError):
            result.errors.append(str(prediction).replace(str(path), path.name))
            continue
        number = prediction.shot.number
        table = prediction.table
        if options.table:
            table = model.predict_event_table(options.table, prediction.shot, table)
        result.tables.append(add_shot_column(number, table))
        subject = path.name if number is None else f"shot {number}"
        result.warnings += [f"{subject}: {warning}" for warning in prediction.warnings]
        if options.plot and len(result.charts) < _MAX_PLOT_COUNT:
            chart = served.task.plot_shot(model, prediction.resampled, causal=options.causal)
            result.charts.append(chart)
    return result
