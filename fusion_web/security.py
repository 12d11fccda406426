"""Bearer-token authentication and the response headers that confine the app to its origin.

The token is never a cookie and no CORS header is sent, so a page of another origin can neither
attach the token to a request nor read a response.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fusion_web.uploads import MAX_UPLOAD_BYTES

API_PREFIX = "/api/v1"

_RESPONSE_HEADERS = {
    # Plotly sets inline styles, and renders PNG downloads through data and blob URLs.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class SecurityMiddleware:
    """Reject an API request without `token`, or an oversized one, before its body is read."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_api_request = scope["path"].startswith("/api/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_RESPONSE_HEADERS)
                headers["Cache-Control"] = "no-store" if is_api_request else "no-cache"
            await send(message)

        app = self._app
        if is_api_request and not self._has_valid_token(scope):
            detail = "The header `Authorization: Bearer <token>` is missing or has a wrong token."
            app = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif _get_content_length(scope) > MAX_UPLOAD_BYTES:
            detail = f"The request body exceeds the limit of {MAX_UPLOAD_BYTES // 2**20} MiB."
            app = JSONResponse({"detail": detail}, 413)
        await app(scope, receive, send_with_headers)

    def _has_valid_token(self, scope: Scope) -> bool:
        scheme, _, token = Headers(scope=scope).get("Authorization", "").partition(" ")
        is_match = secrets.compare_digest(token.encode("latin-1"), self._token)
        return is_match and scheme.lower() == "bearer"


def _get_content_length(scope: Scope) -> int:
    """Return 0 for a chunked body, which `RequestBodyLimitMiddleware` limits as it arrives."""
    text = Headers(scope=scope).get("Content-Length", "")
    return int(text) if text.isdecimal() else 0
