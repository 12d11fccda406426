"""The objects that all requests to one server share."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Depends, Request

from fusion_web.flow_launcher import FlowLauncher
from fusion_web.review_queue import ReviewQueueBuilder
from fusion_web.shot_catalog import ShotCatalog
from fusion_web.shot_figures import ShotFigureBuilder
from fusion_web.similar_shots import SimilarShotFinder
from fusion_web.workspace_reader import WorkspaceReader
from pipelines.workspace.paths import Workspace


class Services:
    def __init__(self, workspace: Workspace, fusion_command: Sequence[str]) -> None:
        self.workspace = workspace
        self.reader = WorkspaceReader(workspace)
        self.catalog = ShotCatalog(self.reader)
        self.figures = ShotFigureBuilder(self.reader)
        self.similar_shots = SimilarShotFinder(self.reader, self.catalog)
        self.review_queues = ReviewQueueBuilder(self.reader)
        self.flows = FlowLauncher(fusion_command, workspace)

    def stop_workers(self) -> None:
        self.review_queues.stop_scoring()
        self.flows.stop_flow()


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


SharedServices = Annotated[Services, Depends(_get_services)]
