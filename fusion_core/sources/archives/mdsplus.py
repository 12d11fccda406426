"""An MDSplus server, through the mdsthin client."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusion_core.arrays import Array
from fusion_core.config.source import MdsplusSourceConfig, NodeCorrection
from fusion_core.errors import DataError
from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.time_series import TimeSeries
from fusion_core.sources.archives.base import ArchiveSource

_ABSENCE_ERRORS = frozenset({"TreeNNF", "TreeNODATA", "TreeFOPENR", "TreeFILE_NOT_FOUND"})
# Every other error of the tree and expression facilities concerns one node, not the server.
_NODE_ERROR_PREFIXES = ("Tree", "Tdi")
_TRANSIENT_ERRORS = frozenset({"TreeCONNECTFAIL", "TreeLOCK_FAILURE", "TreeMEMERR"})


class MdsplusSource(ArchiveSource[MdsplusSourceConfig]):
    r"""An item is `tree:node`, as in `pcs_east:\pcrl01`."""

    config_type = MdsplusSourceConfig

    def get_latest_shot_number(self) -> int:
        tree = self.list_item_groups()[0][0].partition(":")[0]
        number = self._send_request(
            lambda connection: connection.get("current_shot($)", tree).data()
        )
        if number is None:
            raise DataError(f"the server has no tree {tree}")
        return int(number)

    def describe_item(self, item: str) -> str:
        correction = self.config.corrections.get(item)
        return item + (correction.model_dump_json(exclude_defaults=True) if correction else "")

    def fetch_signal(self, shot: int, item: str) -> TimeSeries | None:
        if (arrays := self._fetch_arrays(shot, item)) is None:
            return None
        correction = self.config.corrections.get(item, NodeCorrection())
        if correction.rms_window_ms:
            arrays = _compute_windowed_rms(*arrays, correction.rms_window_ms / 1e3)
        time, values = TimeSeries.from_arrays(*arrays)
        if correction.quality_node and (
            quality := self._fetch_arrays(shot, correction.quality_node)
        ):
            quality_values = TimeSeries.from_arrays(*quality).sample_at(time)
            values = np.where(quality_values > correction.max_quality_value, np.nan, values)
        if correction.time_shift_ms and shot < correction.shift_before_shot:
            time = (time + correction.time_shift_ms / 1e3).round(9)
        if correction.median_samples > 1 and len(values):
            # The window trails, so that no value depends on a later sample.
            padded = np.pad(values, (correction.median_samples - 1, 0), "edge")
            values = np.median(sliding_window_view(padded, correction.median_samples), axis=1)
        if correction.baseline_before_s is not None:
            baseline = values[(time <= correction.baseline_before_s) & np.isfinite(values)]
            values = values - (baseline.mean() if len(baseline) else 0)
        return TimeSeries(time, values)

    def _fetch_arrays(self, shot: int, item: str) -> tuple[Array, Array] | None:
        tree, _, node = item.partition(":")
        if not node:
            raise DataError(f"column {item} does not have the form tree:node")

        def read_node(connection: Any) -> tuple[Array, Array]:
            connection.openTree(tree, shot)
            values = np.asarray(connection.get(node).data())
            return np.asarray(connection.get(f"dim_of({node})").data()), values

        return self._send_request(read_node)

    def _send_request[Result](self, request: Callable[[Any], Result]) -> Result | None:
        """Return None if the tree or node does not exist."""
        mdsthin = import_optional_dependency("mdsthin", "mdsplus")
        url = self.config.url if "://" in self.config.url else f"tcp://{self.config.url}"

        def connect_and_request() -> Result | None:
            with mdsthin.Connection(url, timeout=self.client.connection.timeout_s) as connection:
                try:
                    return request(connection)
                except mdsthin.exceptions.MdsException as error:
                    name = type(error).__name__
                    if name in _ABSENCE_ERRORS:
                        return None
                    if name.startswith(_NODE_ERROR_PREFIXES) and name not in _TRANSIENT_ERRORS:
                        raise DataError(f"the server reports {name}") from error
                    raise

        return self.client.call_with_retries(url, connect_and_request)


def _compute_windowed_rms(time: Array, values: Array, window_s: float) -> tuple[Array, Array]:
    """Return the root mean square of each window, at the time of the window's last sample."""
    if time.ndim != 1 or time.shape != values.shape or len(time) < 2 or not time[-1] > time[0]:
        return time, values
    width = round(window_s * (len(time) - 1) / float(time[-1] - time[0]))
    width = min(max(width, 1), len(time))
    windows = values[: len(values) // width * width].reshape(-1, width)
    mean_squares = np.einsum("ij,ij->i", windows, windows, dtype=np.float64) / width
    return time[width - 1 :: width], np.sqrt(mean_squares)
