"""`fusion compare`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_study_argument

SUMMARY = "compute the papers' comparison tables on a study's shots"


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    parser.add_argument(
        "--models", nargs="+", default=(), metavar="NAME", help="only these models or backbones"
    )
    parser.add_argument(
        "--parts", nargs="+", default=(), metavar="PART", help="only these tables (ELM studies)"
    )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="seeds; default: 3")
    parser.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help="folds by shot; default: 3, and for an ELM study one pass on its validation shots",
    )
    parser.add_argument("--test", action="store_true", help="also use the test shots")


def run_command(
    study: str, models: list[str], parts: list[str], repeats: int, folds: int | None, test: bool
) -> int:
    from fusion_cli.flow_runner import open_parallel_map
    from fusion_cli.output import print_table
    from fusion_core.storage.hashing import hash_file, hash_text
    from fusion_core.tasks.base import StageContext
    from fusion_core.tasks.comparison import ComparisonOptions
    from fusion_core.tasks.evaluation import write_csv
    from pipelines.execution.stage_runner import open_stage_runner
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    options = ComparisonOptions(tuple(models), tuple(parts), repeats, folds, test)
    output_directory = workspace.get_report_directory(study) / "compare"
    with open_stage_runner(workspace) as runner, open_parallel_map(runner.params, study) as mapper:
        params = runner.params
        runner.update_dataset(study)
        fingerprint_paths = (
            workspace.get_fingerprint_path(params.get_task_name(study)),
            workspace.get_stage_fingerprint_path("train", study),
        )
        code_hash = hash_text(*map(hash_file, fingerprint_paths))
        cache_directory = workspace.get_scratch_directory("compare", study, code_hash)
        context = StageContext(study, cache_directory, parallel_map=mapper)
        dataset = workspace.open_dataset(study)
        task = params.get_study_task(study)
        for table in task.compare_models(dataset, params.studies[study], options, context):
            print_table(*table.format_cells(), title=table.title)
            write_csv(table.to_dataframe(), output_directory / f"{table.name}.csv")
    print(f"The tables are in {output_directory}, with every interval and baseline.")
    return 0
