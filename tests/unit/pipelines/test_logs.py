import io

import pytest

from fusion_core.progress import log, track_progress
from pipelines.logs.console import attach_log_handler, report_activity, show_progress
from pipelines.logs.exceptions import describe_exit_code
from pipelines.logs.forwarding import ForwardingHandler, parse_forwarded_record


class Terminal(io.StringIO):
    def isatty(self):
        return True


def log_with_progress():
    with show_progress(), report_activity("training [alarm]"):
        for _ in track_progress(range(2), "folds"):
            log.info("[bold]message")


def test_terminal_shows_bars_and_messages_as_plain_text(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    log_with_progress()
    assert all(text in terminal.getvalue() for text in ("training [alarm]", "folds", "[bold]mes"))


def test_pipe_gets_messages_only(capsys):
    log_with_progress()
    assert capsys.readouterr().err == "[bold]message\n" * 2


def test_forwarded_record_survives_other_output_on_its_line(capsys):
    with attach_log_handler(ForwardingHandler()):
        log.warning("two\nlines, 100%s")
    (line,) = capsys.readouterr().err.splitlines()
    assert parse_forwarded_record(f"Epoch 1 {line}").getMessage() == "two\nlines, 100%s"
    assert parse_forwarded_record("Epoch 1") is None


@pytest.mark.parametrize(
    ("exit_code", "expected"), [(-9, "memory"), (137, "memory"), (139, "SIGSEGV"), (2, "code 2")]
)
def test_exit_code_description(exit_code, expected):
    assert expected in describe_exit_code(exit_code)
