"""The FastAPI application of one workspace."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from fusion_core.reporting.html import ASSET_DIRECTORY, get_plotly_path
from fusion_web.errors import ErrorResponse, add_error_handlers
from fusion_web.routes import labels, predictions, runs, shots, studies
from fusion_web.security import API_PREFIX, SecurityMiddleware
from fusion_web.services import Services
from fusion_web.uploads import MAX_UPLOAD_BYTES
from pipelines.workspace.paths import Workspace

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_DESCRIPTION = (
    "Every request needs the header `Authorization: Bearer <token>`. Times are in seconds and "
    f"signals in SI units. A request body may have {MAX_UPLOAD_BYTES // 2**20} MiB."
)


def create_app(workspace: Workspace, token: str, fusion_command: Sequence[str]) -> FastAPI:
    """`fusion_command` is the argument list with which the API starts flows."""
    services = Services(workspace, fusion_command)

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        services.stop_workers()

    app = FastAPI(
        title="fusion API",
        version=version("fusion-platform"),
        description=_DESCRIPTION,
        # FastAPI's documentation pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        lifespan=manage_lifespan,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=_get_operation_id,
    )
    app.state.services = services
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_UPLOAD_BYTES)
    app.add_middleware(SecurityMiddleware, token=token)
    add_error_handlers(app)
    for module in (studies, runs, shots, labels, predictions):
        app.include_router(
            module.router,
            prefix=API_PREFIX,
            # This only documents the scheme; `SecurityMiddleware` enforces it.
            dependencies=[Depends(HTTPBearer(auto_error=False))],
            responses={"4XX": {"model": ErrorResponse, "description": "The request is refused"}},
        )
    _add_pages(app)
    return app


def _get_operation_id(route: APIRoute) -> str:
    return route.name


def _add_pages(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def get_index_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    @app.get("/docs", include_in_schema=False)
    def redirect_to_api_page() -> RedirectResponse:
        return RedirectResponse("./#/api")

    @app.get("/plotly.min.js", include_in_schema=False)
    def get_plotly() -> FileResponse:
        return FileResponse(get_plotly_path(), media_type="text/javascript")

    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    app.mount("/reporting", StaticFiles(directory=ASSET_DIRECTORY))
