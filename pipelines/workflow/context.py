"""The state that the steps of one workflow share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from fusion_core.errors import FusionError, format_error
from fusion_core.parallel import ParallelMap
from fusion_core.progress import log
from pipelines.execution.stage_runner import StageRunner

type StepExecutor = Callable[[str, str, Callable[[], None]], None]


class WorkflowError(FusionError):
    """Some devices or studies failed. Each failure has been logged, and the others completed."""

    @classmethod
    def from_context(cls, context: WorkflowContext) -> WorkflowError:
        failures = context.failures.items()
        return cls(" ".join(f"{subject} failed: {message}" for subject, message in failures))


def _call_directly(step: str, name: str, function: Callable[[], None]) -> None:
    function()


@dataclass
class WorkflowContext:
    """A subject is a kind and a name, such as "device jet" or "study jet-alarm".

    `execute_step(step, name, function)` calls `function`; the flows make a Prefect task of it.
    `alerts` are the messages to send to `operation.notify`.
    """

    runner: StageRunner
    execute_step: StepExecutor = _call_directly
    parallel_map: ParallelMap | None = None
    failures: dict[str, str] = field(default_factory=dict)
    outcomes: dict[str, str] = field(default_factory=dict)
    alerts: list[str] = field(default_factory=list)
    stopped_subjects: set[str] = field(default_factory=set)
    attempted_steps: dict[str, list[str]] = field(default_factory=dict)

    def attempt_step(self, step: str, kind: str, name: str, action: Callable[[str], None]) -> bool:
        """Call `action(name)` once. Return False if its subject has failed, now or earlier."""
        subject = f"{kind} {name}"
        steps = self.attempted_steps.setdefault(subject, [])
        if subject not in self.stopped_subjects and step not in steps:
            steps.append(step)
            try:
                self.execute_step(step, name, partial(action, name))
            except (FusionError, OSError) as error:
                self._record_failure(subject, format_error(error))
        return subject not in self.stopped_subjects

    def are_devices_ready(self, study: str) -> bool:
        devices = self.runner.params.studies[study].device_names
        return self.stopped_subjects.isdisjoint(f"device {device}" for device in devices)

    def create_summary(self) -> list[dict[str, str]]:
        """Return table rows: failures first, then outcomes, alerts and the completed steps."""
        rows = [
            *((subject, f"FAILED: {message}") for subject, message in self.failures.items()),
            *self.outcomes.items(),
            *(("attention", alert) for alert in self.alerts),
            *(
                (subject, ", ".join(steps))
                for subject, steps in self.attempted_steps.items()
                if steps and subject not in self.failures
            ),
        ]
        return [{"subject": subject, "outcome": outcome} for subject, outcome in rows]

    def _record_failure(self, subject: str, message: str) -> None:
        self.stopped_subjects.add(subject)
        if subject not in self.failures:
            self.failures[subject] = self.runner.session.redactor.redact_text(message)
            log.error(f"{subject} failed: {self.failures[subject]}")
