"""Errors with an HTTP status, and their translation to `{"detail": message}` responses."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from fusion_core.errors import DataError, FusionError, UsageError, format_error


class ErrorResponse(BaseModel):
    detail: str


class ForbiddenError(FusionError):
    """The request is valid, but would break a guarantee."""


class NotFoundError(FusionError):
    """The workspace has no such device, study, shot, run or champion."""


class ConflictError(FusionError):
    """The request cannot be served in the workspace's current state."""


_STATUS_BY_ERROR_TYPE: dict[type[Exception], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    DataError: 422,
    UsageError: 422,
    FusionError: 409,
    OSError: 503,
}


def add_error_handlers(app: FastAPI) -> None:
    for error_type in _STATUS_BY_ERROR_TYPE:
        app.add_exception_handler(error_type, _handle_error)
    app.add_exception_handler(RequestValidationError, _handle_validation_error)


def _handle_error(_: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, FusionError | OSError)
    status = next(
        status
        for error_type, status in _STATUS_BY_ERROR_TYPE.items()
        if isinstance(error, error_type)
    )
    return _create_response(format_error(error), status)


def _handle_validation_error(_: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    messages = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:5]]
    return _create_response("; ".join(messages), 422)


def _create_response(message: str, status: int) -> JSONResponse:
    # A message may repeat request text with unpaired surrogates, which UTF-8 cannot encode.
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status)
