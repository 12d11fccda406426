"""Serve every flow as a deployment, on the cron schedules in params.yaml."""

import re
from typing import Any

import prefect
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from flows.nightly import FLOWS
from flows.server import open_prefect_api
from fusion_core.config.operation import ScheduleConfig
from fusion_core.errors import UsageError
from fusion_core.progress import log
from pipelines.workspace.paths import Workspace


def serve_deployments(workspace: Workspace, config: ScheduleConfig) -> None:
    """Run until interrupted. One flow run executes at a time, and the others wait."""
    deployment_name = config.name or re.sub(r"[^\w-]+", "-", workspace.root.name)
    schedules = _create_schedules(config)
    with open_prefect_api(config.port) as api_url:
        deployments: list[Any] = []
        for flow_name, flow in FLOWS.items():
            schedule = schedules.get(flow_name)
            deployment = flow.to_deployment(
                deployment_name,
                parameters={"workspace": str(workspace.root)},
                schedules=[schedule] if schedule else [],
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            deployments.append(deployment)
            trigger = f"{schedule.cron} ({config.timezone})" if schedule else "on request"
            log.info(f"{flow_name}/{deployment_name}: {trigger}")
        log.info(f"The UI is at {api_url.removesuffix('/api')}. To start a run from a shell:")
        log.info(f"PREFECT_API_URL={api_url} prefect deployment run nightly/{deployment_name}")
        prefect.serve(*deployments, limit=1, print_starting_message=False)


def _create_schedules(config: ScheduleConfig) -> dict[str, Schedule]:
    cron_items = [("nightly", config.cron), *config.steps.items()]
    try:
        return {name: Cron(cron, timezone=config.timezone) for name, cron in cron_items if cron}
    except ValueError as error:
        raise UsageError(
            f"params.yaml: schedule: {error}. Write five fields, as in 0 2 * * *"
        ) from error
