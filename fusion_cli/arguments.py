"""Arguments that several commands share, with their shell completers."""

from argparse import Action, ArgumentParser
from collections.abc import Callable


def add_study_argument(parser: ArgumentParser) -> None:
    set_completer(parser.add_argument("study", metavar="STUDY"), _list_study_names)


def add_studies_argument(parser: ArgumentParser) -> None:
    action = parser.add_argument("studies", nargs="*", metavar="STUDY", help="default: all")
    set_completer(action, _list_study_names)


def add_devices_argument(parser: ArgumentParser) -> None:
    action = parser.add_argument("devices", nargs="*", metavar="DEVICE", help="default: all")
    set_completer(action, _list_device_names)


def add_run_argument(parser: ArgumentParser, help_text: str, *, required: bool = False) -> None:
    nargs = None if required else "?"
    action = parser.add_argument("run_name", nargs=nargs, metavar="RUN", help=help_text)
    set_completer(action, _list_run_names)


def add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def set_completer(action: Action, list_choices: Callable[[], list[str]]) -> None:
    """Make argcomplete offer `list_choices()`, or nothing outside a valid workspace."""

    def complete_argument(**_: object) -> list[str]:
        from fusion_core.errors import FusionError

        try:
            return list_choices()
        except FusionError:
            return []

    action.completer = complete_argument  # type: ignore[attr-defined]


def _list_study_names() -> list[str]:
    from pipelines.workspace.paths import Workspace

    return list(Workspace.find_enclosing().load_params().studies)


def _list_device_names() -> list[str]:
    from pipelines.workspace.paths import Workspace

    return list(Workspace.find_enclosing().load_params().devices)


def _list_run_names() -> list[str]:
    from pipelines.workspace.paths import Workspace
    from pipelines.workspace.run_tags import list_run_names

    return list_run_names(Workspace.find_enclosing())
