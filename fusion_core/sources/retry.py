"""Outages, and retries with exponential backoff."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tenacity

from fusion_core.config.secrets import redact_urls
from fusion_core.config.source import ConnectionConfig
from fusion_core.errors import DataError, FusionError

_MAX_BACKOFF_S = 60


class UnavailableError(DataError):
    """A resource cannot be read now, and is not known to be missing or corrupt."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(redact_urls(message))
        self.retry_after_s = retry_after_s


def is_remote(url: str) -> bool:
    return "://" in url


def call_with_retries[Result](
    url: str, request: Callable[[], Result], connection: ConnectionConfig
) -> Result:
    """Call `request`, retrying a remote `url`. `FileNotFoundError` and `DataError` are final."""

    def compute_backoff_s(state: tenacity.RetryCallState) -> float:
        retry_after_s = getattr(state.outcome and state.outcome.exception(), "retry_after_s", 0)
        backoff_s = connection.backoff_s * 2 ** (state.attempt_number - 1)
        return min(max(retry_after_s, backoff_s), _MAX_BACKOFF_S)

    def call_once() -> Result:
        with translate_outages(url):
            return request()

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(UnavailableError),
        stop=tenacity.stop_after_attempt(1 + connection.retries if is_remote(url) else 1),
        wait=compute_backoff_s,
        reraise=True,
    )(call_once)


@contextmanager
def translate_outages(url: str) -> Iterator[None]:
    """Raise `UnavailableError` for any failure of a request, except for a missing file."""
    try:
        yield
    except FusionError:
        raise
    # The client libraries have no base exception in common.
    except Exception as error:
        is_http = url.startswith("http")
        # fsspec reports any failure to stat over HTTP as a missing file, caused by the real error.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else error
        status = getattr(cause, "status", None)
        if isinstance(error, FileNotFoundError) and (not is_http or cause is None or status == 404):
            raise
        retry_after = (getattr(cause, "headers", None) or {}).get("Retry-After", "")
        reason = f"HTTP {status}" if is_http and status else redact_urls(str(cause))[:150]
        raise UnavailableError(
            f"request to {url} failed: {reason or type(cause).__name__}",
            float(retry_after) if retry_after.isdecimal() else 0,
        ) from error
