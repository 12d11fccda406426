"""`fusion predict STUDY -`: read a table from stdin, and write each result row at once."""

import csv
import math
import sys
from itertools import groupby
from typing import Any

from fusion_core.config.device import TableSchema
from fusion_core.errors import DataError
from fusion_core.models.base import Model
from fusion_core.models.streaming import PredictionStream, flatten_prediction
from fusion_core.progress import log
from fusion_core.readers.delimited import PipedTable
from fusion_core.readers.shot_parser import parse_samples


def predict_pipe(model: Model, schema: TableSchema) -> int:
    """Return 1 if a shot was refused. Its rows have been written, with their status."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    # This also compiles the kernels before the first sample arrives.
    (example,) = model.stream().push(0.0, [math.nan] * len(model.signals))
    classes = model.metadata.data_schema.classes
    stream = None
    current_shot = None
    has_refusal = False
    try:
        table = PipedTable.from_pipe(sys.stdin.buffer, schema.time.column)
        writer.writerow(["shot", *flatten_prediction(example, classes)])
        for shots, times_s, samples in parse_samples(table, schema, model.signals):
            for shot, group in groupby(range(len(times_s)), shots.__getitem__):
                if stream is None or shot != current_shot:
                    has_refusal |= _finish_shot(stream, current_shot)
                    stream = model.stream(shot)
                    current_shot = shot
                indices = list(group)
                for prediction in stream.push(times_s[indices], samples[indices]):
                    writer.writerow([shot, *flatten_prediction(prediction, classes).values()])
            sys.stdout.flush()
    except DataError as error:
        raise DataError(f"stdin: {error}.") from error
    return int(_finish_shot(stream, current_shot) or has_refusal)


def _finish_shot(stream: PredictionStream[Any] | None, shot: int | None) -> bool:
    """Log what was wrong with a shot's input, and return whether the shot is refused."""
    location = "stdin" if shot is None else f"stdin, shot {shot}"
    try:
        for warning in stream.finish_shot() if stream else ():
            log.warning(f"{location}: {warning}.")
    except DataError as error:
        log.error(f"{location}: {error}.")
        return True
    return False
