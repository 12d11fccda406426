"""The GOLEM archive, and the signals that are derived from those it serves."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_core.config.source import GolemSourceConfig
from fusion_core.errors import DataError
from fusion_core.physics.formulas import compute_edge_safety_factor, compute_greenwald_density
from fusion_core.physics.units import get_si_conversion
from fusion_core.readers.signal_directory import read_time_series
from fusion_core.readers.time_series import TimeSeries
from fusion_core.sources.archives.base import ArchiveSource
from fusion_core.sources.retry import UnavailableError

_PLASMA_FLAG = "has_plasma"
_MINOR_RADIUS_M = 0.085
_MAJOR_RADIUS_M = 0.4
_CONFIRMATION_COUNT = 3
_TRUNCATED_BODY = b"truncated"


class GolemSource(ArchiveSource[GolemSourceConfig]):
    config_type = GolemSourceConfig

    def list_item_groups(self) -> list[list[str]]:
        first_items = [item for item in self.config.files if item in ("ip", "v_loop")]
        return [first_items, [item for item in self.config.files if item not in first_items]]

    def describe_item(self, item: str) -> str:
        files = self.config.files[item]
        return item + "".join(file.model_dump_json(exclude_defaults=True) for file in files)

    def get_latest_shot_number(self) -> int:
        url = self._get_url(self.config.latest)

        def request_number() -> int:
            with TemporaryDirectory() as directory:
                body = (self._download_body(url, Path(directory) / "latest") or b"").strip()
            if not body.isdigit():
                raise UnavailableError(f"request to {url} failed: the body is not a shot number")
            return int(body)

        return self.client.call_with_retries(url, request_number)

    def fetch_signal(self, shot: int, item: str) -> TimeSeries | None:
        for file in self.config.files[item]:
            if not file.first_shot <= shot <= file.last_shot:
                continue
            url = self._get_url(file.path.replace("{shot}", str(shot)))
            with TemporaryDirectory() as directory:
                path = Path(directory) / Path(file.path).name
                is_text_series = item != _PLASMA_FLAG and path.suffix != ".npz"
                if not self._download_if_served(url, path, is_text_series):
                    continue
                time, values = _read_flag(path) if item == _PLASMA_FLAG else read_time_series(path)
            time_factor = get_si_conversion(file.time_unit).factor
            return TimeSeries(time * time_factor, values * get_si_conversion(file.unit).factor)
        return None

    def derive_signals(self, series: dict[str, TimeSeries]) -> dict[str, TimeSeries]:
        """Radiated power is not served, and stays missing."""
        if _PLASMA_FLAG in series and not series[_PLASMA_FLAG].values[0]:
            raise DataError("no plasma (the archive's plasma flag is 0)")
        if "ip" not in series:
            raise DataError("no plasma (the archive serves no current)")
        time, ip = series["ip"]
        signals = {name: signal for name, signal in series.items() if name != _PLASMA_FLAG}
        signals["n_greenwald"] = TimeSeries(time, compute_greenwald_density(ip, _MINOR_RADIUS_M))
        if "v_loop" in series:
            signals["p_input"] = TimeSeries(time, series["v_loop"].sample_at(time) * ip)
        if "bt" in series:
            bt = series["bt"].sample_at(time)
            q95 = compute_edge_safety_factor(bt, ip, _MINOR_RADIUS_M, _MAJOR_RADIUS_M)
            signals["q95"] = TimeSeries(time, q95)
        if "n_e" in series:
            density = series["n_e"]
            signals["n_e_line"] = TimeSeries(density.time, 2 * _MINOR_RADIUS_M * density.values)
        return signals

    def _get_url(self, path: str) -> str:
        return f"{self.config.url.rstrip('/')}/{path}"

    def _download_body(self, url: str, path: Path) -> bytes | None:
        try:
            has_length = self.client.download_file(url, path)
        except FileNotFoundError:
            return None
        body = path.read_bytes()
        # Without a stated length, only a final line break shows that a text is complete.
        is_complete = has_length or body.endswith(b"\n") or path.suffix == ".npz"
        return body if is_complete else _TRUNCATED_BODY

    def _download_if_served(self, url: str, path: Path, is_text_series: bool) -> bool:
        """Return False for a missing file: a 404, an empty body or an HTML page.

        An overloaded server also sends the last two, or a truncated file. So these count only if
        they repeat, and while the server still reports its latest shot.
        """
        bodies = []
        for _ in range(_CONFIRMATION_COUNT):
            if (body := self._download_body(url, path)) is None:
                return False
            is_data = body.lstrip()[:1] not in (b"", b"<")
            is_complete = body != _TRUNCATED_BODY and (body.endswith(b"\n") or not is_text_series)
            if is_data and is_complete:
                return True
            bodies.append(body if is_data else b"")
        if len(set(bodies)) > 1 or _TRUNCATED_BODY in bodies:
            raise UnavailableError(f"request to {url} failed: the file is truncated")
        self.get_latest_shot_number()
        return bool(bodies[0])


def _read_flag(path: Path) -> TimeSeries:
    try:
        return TimeSeries.from_arrays([0.0], [float(path.read_bytes())])
    except ValueError as error:
        raise DataError("the file does not hold one number") from error
