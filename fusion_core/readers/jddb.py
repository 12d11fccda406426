"""The JDDB layout: signals under `data/`, and scalars about the shot under `meta/`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_core.errors import DataError
from fusion_core.readers.array_node import ArrayNode, rename_nodes
from fusion_core.readers.array_table import ArrayTable
from fusion_core.readers.base import ColumnRequest
from fusion_core.readers.shot_groups import create_array_table

_COUNTDOWN_COLUMN = "time_until_disrupt"


@dataclass(frozen=True)
class JddbTable(ArrayTable):
    """The node `time_until_disrupt` holds the disruption time, and is read as a countdown."""

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        time = pl.col(self.get_stored_name(self.time_column))
        for batch in super().read_raw_batches(request):
            has_countdown = _COUNTDOWN_COLUMN in request.names
            yield batch.with_columns(pl.col(_COUNTDOWN_COLUMN) - time) if has_countdown else batch


def is_jddb_layout(nodes: Mapping[str, ArrayNode]) -> bool:
    """Return whether a signal under `data/` carries JDDB's time attributes."""
    return any(
        path.startswith("data/") and nodes[path].attributes.keys() & {"Dim", "SampleRate"}
        for path in nodes
    )


def create_jddb_table(
    nodes: Mapping[str, ArrayNode], path: Path, time_column: str | None
) -> JddbTable:
    """Name signals by their tags, and derive `time_until_disrupt` from the scalars."""
    nodes_by_path = dict(rename_nodes(nodes, {name.removeprefix("data/"): name for name in nodes}))
    if "meta/IsDisrupt" in nodes_by_path:
        # In a normal shot, DownTime is the end of the flat-top.
        disruption_time_s = np.nan
        if _read_scalar(nodes_by_path["meta/IsDisrupt"]):
            disruption_time_s = _read_scalar(nodes_by_path.get("meta/DownTime"))
            if not np.isfinite(disruption_time_s):
                raise DataError("meta/IsDisrupt is set, but meta/DownTime is not. Add the time")
        nodes_by_path[_COUNTDOWN_COLUMN] = ArrayNode.from_values(
            _COUNTDOWN_COLUMN, disruption_time_s, attributes={"units": "s"}
        )
    table = create_array_table(nodes_by_path, path, time_column)
    return JddbTable(table.column_names, table.nodes, table.time_column, path, table.stored_bytes)


def _read_scalar(node: ArrayNode | None) -> float:
    return float(node.squeeze_axes().read_values().item()) if node else np.nan
