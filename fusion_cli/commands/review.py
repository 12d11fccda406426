"""`fusion review`"""

from argparse import ArgumentParser
from pathlib import Path

from fusion_cli.arguments import add_study_argument

SUMMARY = "rank unlabeled shots by the champion's uncertainty"
_MAX_PRINTED_SHOT_COUNT = 20


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: reports/STUDY/review.csv"
    )


def run_command(study: str, out: Path | None) -> int:
    from fusion_cli.output import print_table, validate_suffix, write_table
    from fusion_core.config.study import LabelKind
    from fusion_core.lifecycle.label_suggestion import suggest_store_labels
    from fusion_core.serving.loading import load_model
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    params = workspace.load_params()
    device_name = params.studies[params.select_studies([study])[0]].device
    device = params.devices[device_name]
    validate_suffix("--out", out, (".csv",))
    output_path = out or workspace.get_report_directory(study) / "review.csv"
    label_paths = [workspace.root / Path(file).expanduser() for file in device.auxiliary_files]
    _validate_output_path(output_path, label_paths, may_overwrite=out is None)
    model = load_model(workspace.get_champion_directory(study) / workspace.load_champion(study).run)
    index = workspace.load_store_indexes([device_name])[device_name]
    table = suggest_store_labels(model, device, index, workspace.get_store_directory(device_name))
    if table is None:
        print(f"{device_name} has no unlabeled shot that the champion can read.")
        return 0
    write_table(table, output_path)
    ranking = table.unique("shot", maintain_order=True).select("shot", "uncertainty")
    title = f"{len(ranking)} unlabeled shots, the least certain first"
    print_table(ranking.columns, ranking.head(_MAX_PRINTED_SHOT_COUNT).rows(), title)
    key = "disruptions" if params.get_study_task(study).label_kind == LabelKind.EVENT else "states"
    print(
        f"The suggestions in {output_path} are model-labelled, and train nothing. To adopt some, "
        "check them, copy their rows to a file of your own, and name it in "
        f"devices.{device_name}.{key}.adopted."
    )
    return 0


def _validate_output_path(path: Path, label_paths: list[Path], *, may_overwrite: bool) -> None:
    from fusion_core.errors import UsageError

    resolved = path.resolve()
    is_label_file = any(
        resolved.match(str(pattern)) or pattern in resolved.parents
        for pattern in map(Path.resolve, label_paths)
    )
    if is_label_file or (path.exists() and not may_overwrite):
        raise UsageError(f"{path} exists or is read as labels. Choose another --out.")
