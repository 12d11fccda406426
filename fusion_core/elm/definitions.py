"""The schema of the ELM knowledge definitions: roles, evidence, prototypes and relations."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fusion_core.config.base import Config, Name
from fusion_core.errors import format_suggestion

Fraction = Annotated[float, Field(ge=0, le=1)]


Measure = Literal[
    "level",
    "rise",
    "drop",
    "spikes",
    "burst_size",
    "burst_rate",
    "burst_regularity",
    "quiet",
    "loss_at_bursts",
]


class EvidenceDefinition(Config):
    role: Name
    measure: Measure
    memory_ms: float = Field(gt=0)


class PrototypeDefinition(Config):
    state: Name
    pattern: dict[str, Fraction] = Field(min_length=1)


class Definitions(Config):
    roles: dict[Name, tuple[str, ...]]
    burst_role: Name
    evidence: dict[Name, EvidenceDefinition] = Field(min_length=1)
    prototypes: dict[Name, PrototypeDefinition] = Field(min_length=1)
    co_occurs: tuple[tuple[str, str, Fraction], ...] = ()
    transitions_to: tuple[tuple[str, str, Fraction], ...] = ()

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(prototype.state for prototype in self.prototypes.values()))

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        in_patterns = [name for p in self.prototypes.values() for name in p.pattern]
        uses = (
            ("role", self.roles, [self.burst_role, *(e.role for e in self.evidence.values())]),
            (
                "evidence",
                self.evidence,
                [*in_patterns, *(n for e in self.co_occurs for n in e[:2])],
            ),
            ("state", self.states, [name for edge in self.transitions_to for name in edge[:2]]),
        )
        for kind, defined, used in uses:
            for name in used:
                if name not in defined:
                    raise ValueError(
                        f"{kind} {name} is not defined. {format_suggestion(name, defined)}"
                    )
        nodes = [*self.evidence, *self.prototypes, *self.states]
        if twice := [name for name in nodes if nodes.count(name) > 1]:
            raise ValueError(f"{twice[0]} names two things. Rename one.")
        return self


@cache
def load_builtin_definitions() -> Definitions:
    return Definitions.from_yaml(Path(__file__).with_name("definitions.yaml"))
