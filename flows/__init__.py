"""Prefect flows, deployments and notifications. `pipelines.workflow` defines what they run."""

from flows.environment import configure_prefect

configure_prefect()
