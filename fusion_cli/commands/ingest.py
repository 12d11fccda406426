"""`fusion ingest`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_devices_argument

SUMMARY = "discover and store shots, without training"


def add_arguments(parser: ArgumentParser) -> None:
    add_devices_argument(parser)


def run_command(devices: list[str]) -> int:
    from fusion_cli.flow_runner import run_flow
    from fusion_cli.output import print_text_tables
    from pipelines.reporting.status import DeviceStatus, create_device_tables
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    params = workspace.load_params()
    device_names = params.select_devices(devices)
    exit_code = run_flow(workspace, "ingest", device_names)
    statuses = {
        name: DeviceStatus.from_workspace(workspace, name, params.devices[name])
        for name in device_names
    }
    print_text_tables(create_device_tables(statuses))
    return exit_code
