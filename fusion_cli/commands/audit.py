"""`fusion audit`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_json_argument

SUMMARY = "check models and inputs for leaks"


def add_arguments(parser: ArgumentParser) -> None:
    add_json_argument(parser)


def run_command(as_json: bool) -> int:
    from fusion_cli.output import print_json, print_table
    from pipelines.auditing import audit_workspace
    from pipelines.workspace.paths import Workspace

    result = audit_workspace(Workspace.find_enclosing())
    exit_code = int(result.has_violations)
    if as_json:
        print_json(result.model_dump(mode="json"))
        return exit_code
    for name, audit in result.models.items():
        rows = [(check.claim, check.shot_count, check.result) for check in audit.checks]
        print_table((name, "shots", "result"), rows)
    for study, findings in result.findings.items():
        for finding in findings:
            print(f"{study}: {'FAILS: ' if finding.fails_audit else ''}{finding}")
        if not findings:
            print(f"{study}: no input predicts the label by itself.")
    return exit_code
