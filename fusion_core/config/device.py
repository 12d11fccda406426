"""Devices: where shots come from, and how their columns map to signals and labels."""

from typing import Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from fusion_core.config.base import Config, Name
from fusion_core.config.secrets import Location
from fusion_core.config.source import (
    AnySource,
    ConnectionConfig,
    SimulatedSourceConfig,
    TimeUnit,
    Unit,
)
from fusion_core.physics.units import get_si_conversion

SIMULATED_SIGNALS = {
    "golem": {
        "p_input": "W",
        "ip": "A",
        "n_e": "m^-3",
        "n_e_line": "m^-2",
        "q95": "",
        "n_greenwald": "m^-3",
        "bt": "T",
        "z": "m",
        "p_rad": "W",
    },
    "east": {
        "ip": "A",
        "bt": "T",
        "n_e": "m^-3",
        "n_e_edge": "m^-3",
        "d_alpha": "",
        "d_alpha_lower": "",
        "wmhd": "J",
        "beta_p": "",
        "li": "",
        "q95": "",
        "kappa": "",
        "v_loop": "V",
        "p_input": "W",
        "p_rad": "W",
        "h98": "",
        "mirnov": "T/s",
        "sxr": "",
        "t_e": "eV",
    },
}
BUILT_IN_STATES = ("l_mode", "small_elm", "type_iii", "large_elm")
_RESERVED_SIGNAL_NAMES = frozenset({"time", "state", "shot"})
_KNOWN_LABEL_COLUMNS = ("time_until_disrupt", "alarm_tag")


class TimeConfig(Config):
    """A duration outside `shortest_s` to `longest_s` indicates a wrong `unit`."""

    column: str = "time"
    unit: TimeUnit = "s"
    shortest_s: float = Field(0, ge=0)
    longest_s: float = Field(1500, gt=0)

    @model_serializer(mode="wrap")
    def _omit_unset_unit(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Without `unit`, the unit that a file states is used, also by a stored model."""
        fields = serialize(self)
        if "unit" not in self.model_fields_set:
            fields.pop("unit", None)
        return fields


class SignalConfig(Config):
    column: str | None = None
    unit: Unit = ""
    optional: bool = False
    missing: float | None = None


class DetectorConfig(Config):
    """Each `*_share` is a fraction of the peak current. The defaults suit a large machine."""

    lost_share: float = Field(0.3, gt=0, lt=1)
    fall_ms: float = Field(30, gt=0)
    abrupt_share: float = Field(0.2, gt=0, lt=1)
    gentle_share: float = Field(0.1, gt=0, lt=1)
    spike_share: float = Field(0.04, gt=0)
    dip_v: float | None = Field(None, gt=0)
    dip_ms: float = Field(0.1, gt=0)
    lookback_ms: float = Field(4, gt=0)


class LabelConfig(Config):
    """`column` is in the table `file` if that is set, and otherwise in the shots' own files."""

    file: Location | None = None
    column: str | None = None
    unit: TimeUnit = "s"

    @property
    def seconds_per_unit(self) -> float:
        return get_si_conversion(self.unit)[0]

    @property
    def shot_column(self) -> str | None:
        """The label column inside the shots' own files, if there is one."""
        return None if self.file else self.column


class DisruptionLabelConfig(LabelConfig):
    """`detector` labels the shots that `file` or `column` does not, and `adopted` the rest."""

    adopted: Location | None = None
    detector: DetectorConfig | None = None

    @model_validator(mode="after")
    def _validate_origin(self) -> Self:
        if self.file is None and self.column is None and self.detector is None:
            raise ValueError(
                "give a file of disruption times, a column of the shots, or detector: {}."
            )
        return self

    @property
    def file_column(self) -> str:
        return (self.file and self.column) or "t_disrupt"


class StateLabelConfig(LabelConfig):
    """`column` holds the codes of `classes`. `adopted` labels shots that have no other states."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    adopted: Location | None = None
    column: str = "state"
    classes: dict[str, Name] = Field(min_length=2, max_length=32)
    unlabelled: tuple[str, ...] = ("0",)

    @property
    def file_column(self) -> str:
        return self.column if self.file else "state"

    @property
    def class_names(self) -> tuple[str, ...]:
        """Class names in order of their codes. Several codes may share a name."""
        codes = sorted(self.classes, key=lambda code: code.rjust(20))
        return tuple(dict.fromkeys(self.classes[code] for code in codes))


class ElmLabelConfig(LabelConfig):
    """Single ELMs: a table of times, or a column that holds one of `codes`, by default not 0."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    codes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _validate_origin(self) -> Self:
        if self.file is None and self.column is None:
            raise ValueError("give a file of ELM times, or a marker column of the shots.")
        return self

    @property
    def file_column(self) -> str:
        return self.column or "time"


class MetadataConfig(Config):
    """Values for a study's `where`: a `file` with a row per shot, and constant `columns`."""

    file: Location | None = None
    columns: tuple[str, ...] = ()


class TableSchema(Config):
    """All that is needed to read a device's signals from a table. Models store a copy."""

    shot: str | None = None
    time: TimeConfig = TimeConfig()
    signals: dict[str, SignalConfig]

    @property
    def columns(self) -> dict[str, str]:
        """The table's column for each signal."""
        return {name: signal.column or name for name, signal in self.signals.items()}


class DeviceConfig(Config):
    source: AnySource
    time: TimeConfig = TimeConfig()
    signals: dict[Name, SignalConfig] = Field({}, max_length=500)
    disruptions: DisruptionLabelConfig | None = None
    states: StateLabelConfig | None = None
    elms: ElmLabelConfig | None = None
    exclude: dict[int, Annotated[str, Field(min_length=1)]] = {}
    exclude_file: Location | None = None
    metadata: MetadataConfig = MetadataConfig()
    min_peak_current_a: float = Field(0, ge=0)
    connection: ConnectionConfig = ConnectionConfig()

    @model_validator(mode="after")
    def _validate_signals(self) -> Self:
        if self.simulated:
            if self.signals or self.label_configs or self.time != TimeConfig():
                raise ValueError("a simulated device defines its own time, signals and labels.")
            return self
        if not self.signals:
            raise ValueError("list the columns to use under signals, as in ip: {column: IPLA}.")
        if reserved_names := _RESERVED_SIGNAL_NAMES & self.signals.keys():
            raise ValueError(
                f"{min(reserved_names)} cannot be the name of a signal. Remove or rename it."
            )
        shot_column = self.table_schema.shot or "shot"
        non_inputs = (self.time.column, shot_column, *self.label_columns, *_KNOWN_LABEL_COLUMNS)
        for name, column in self.table_schema.columns.items():
            if column.lower() in map(str.lower, non_inputs):
                raise ValueError(
                    f"signal {name} reads {column}, which is the time, shot or label column "
                    "and would leak the label. Remove it."
                )
        detector = self.disruptions.detector if self.disruptions else None
        if (detector or self.min_peak_current_a) and "ip" not in self.signals:
            raise ValueError("disruptions.detector and min_peak_current_a need a signal named ip.")
        if detector and detector.dip_v and "v_loop" not in self.signals:
            raise ValueError("disruptions.detector.dip_v needs a signal named v_loop.")
        return self

    @property
    def label_configs(self) -> dict[str, LabelConfig]:
        """The label settings that are given, by device key."""
        configs = {"disruptions": self.disruptions, "states": self.states, "elms": self.elms}
        return {key: config for key, config in configs.items() if config is not None}

    @property
    def auxiliary_files(self) -> list[str]:
        """The label, metadata and exclusion tables, which may be among the shots' files."""
        files = [config.file for config in self.label_configs.values()]
        files += [config.adopted for config in (self.disruptions, self.states) if config]
        return [file for file in (*files, self.metadata.file, self.exclude_file) if file]

    @property
    def simulated(self) -> bool:
        return isinstance(self.source, SimulatedSourceConfig)

    @property
    def table_schema(self) -> TableSchema:
        if isinstance(self.source, SimulatedSourceConfig):
            units = SIMULATED_SIGNALS[self.source.model]
            return TableSchema(
                signals={name: SignalConfig(unit=unit) for name, unit in units.items()}
            )
        return TableSchema(
            shot=getattr(self.source, "shot", None), time=self.time, signals=self.signals
        )

    @property
    def label_columns(self) -> list[str]:
        """The label columns inside the shots' own files."""
        columns = (config.shot_column for config in self.label_configs.values())
        return list(dict.fromkeys(column for column in columns if column))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the plasma states that the shots are labeled with, if any."""
        if isinstance(self.source, SimulatedSourceConfig):
            return BUILT_IN_STATES if self.source.model == "east" else ()
        return self.states.class_names if self.states else ()

    @property
    def has_disruption_labels(self) -> bool:
        if isinstance(self.source, SimulatedSourceConfig):
            return self.source.model == "golem"
        return self.disruptions is not None
