"""A device's shots as one table, with search, filters and sorting."""

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from fusion_core.shots.label_history import LabelHistory, LabelSet
from fusion_core.shots.store import StoreIndex
from fusion_web.cache import VersionedCache, get_file_version
from fusion_web.labels import describe_origin, get_source_intervals, get_source_outcome
from fusion_web.workspace_reader import WorkspaceReader
from pipelines.reporting.study_report import read_shot_results

_SCHEMA = pl.Schema(
    {
        "shot": pl.Int64(),
        "is_stored": pl.Boolean(),
        "label": pl.List(pl.String),
        "t_disrupt": pl.Float64(),
        "origin": pl.String(),
        "split": pl.String(),
        "verdict": pl.String(),
        "duration_s": pl.Float64(),
        "peak_current_a": pl.Float64(),
        "reason": pl.String(),
    }
)
_FACETS = ("label", "origin", "split", "verdict")
# Metadata columns carry this prefix, so that no key can equal a name in `_SCHEMA`.
_METADATA_PREFIX = "metadata."
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_NO_EDIT = LabelSet()


class ShotQuery(BaseModel):
    study: str | None = Field(None, description="The study that `split` and `verdict` refer to.")
    search: str = Field(
        "",
        max_length=500,
        description="Terms that must all match: part of a shot number, a range such as "
        "`94000-98000`, text in metadata or a reason, or a condition such as `campaign=C38`, "
        "`duration_s>20` or `date>=2026-03-04`.",
    )
    label: str | None = None
    origin: str | None = None
    split: str | None = None
    verdict: str | None = None
    sort: str = Field("shot", description="A field of a shot, or a metadata key.")
    descending: bool = False
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(100, ge=1, le=100_000)


class ShotRow(BaseModel):
    """`label` has "disruptive" or "normal", the labeled states, or why the shot is unused."""

    shot: int
    is_stored: bool
    label: list[str]
    t_disrupt: float | None
    origin: str | None
    split: str | None
    verdict: str | None
    duration_s: float | None
    peak_current_a: float | None
    reason: str | None
    metadata: dict[str, str]


class ShotList(BaseModel):
    """`facets` counts the values of each filter among all of the device's shots."""

    total_count: int
    shots: list[ShotRow]
    facets: dict[str, dict[str, int]]
    metadata_keys: list[str]


class ShotCatalog:
    def __init__(self, reader: WorkspaceReader) -> None:
        self._reader = reader
        self._tables = VersionedCache[pl.DataFrame]()

    def load_table(self, device: str, study: str | None) -> pl.DataFrame:
        """Return a row per shot, with pending edits applied. `study` defaults to the first."""
        reader = self._reader
        study = study or next(iter(reader.list_device_studies(device)), None)
        version = [reader.get_index_version(device), reader.get_edits_version(device)]
        if study:
            reader.get_study_config(study, device)
            results_path = reader.workspace.get_report_directory(study) / "tables" / "shots.csv"
            version += map(get_file_version, (reader.workspace.get_split_path(study), results_path))
        return self._tables.get_value(
            (device, study), tuple(version), lambda: self._build_table(device, study)
        )

    def list_shots(self, device: str, query: ShotQuery) -> ShotList:
        table = self.load_table(device, query.study)
        conditions = [_parse_search_term(term, table) for term in query.search.split()]
        for facet in _FACETS:
            if value := getattr(query, facet):
                is_list = facet == "label"
                column = pl.col(facet)
                conditions.append(column.list.contains(value) if is_list else column == value)
        matches = table.filter(*conditions) if conditions else table
        sort_column = _find_column(table, query.sort)
        if sort_column is not None:
            text = sort_column.list.join(" ") if query.sort == "label" else sort_column
            keys = [text.cast(pl.Float64, strict=False), text, pl.col("shot")]
            matches = matches.sort(keys, descending=query.descending, nulls_last=True)
        index = self._reader.find_index(device)
        metadata = index.metadata if index else {}
        rows = matches.slice(query.offset, query.limit).select(_SCHEMA.names()).to_dicts()
        return ShotList.model_validate(
            {
                "total_count": len(matches),
                "shots": [row | {"metadata": metadata.get(row["shot"], {})} for row in rows],
                "facets": {facet: _count_values(table[facet]) for facet in _FACETS},
                "metadata_keys": [
                    name.removeprefix(_METADATA_PREFIX) for name in table.columns[len(_SCHEMA) :]
                ],
            }
        )

    def _build_table(self, device: str, study: str | None) -> pl.DataFrame:
        reader = self._reader
        if (index := reader.find_index(device)) is None:
            return _SCHEMA.to_frame()
        splits: Mapping[int, str] = {}
        verdicts: Mapping[int, str | None] = {}
        key_offset = 0
        if study:
            splits = reader.load_splits(study)
            results = read_shot_results(reader.workspace.get_report_directory(study))
            verdicts = {int(row["shot"]): row.get("verdict") for row in results if "shot" in row}
            key_offset = reader.get_shot_key(study, device, 0)
        rows = list(_generate_rows(index, reader.load_histories(device)))
        for row in rows:
            row["split"] = splits.get(key_offset + row["shot"])
            row["verdict"] = verdicts.get(key_offset + row["shot"])
            # polars builds a list column far faster by splitting text than from Python lists.
            row["label"] = "\n".join(row["label"])
        table = pl.DataFrame(rows, {**_SCHEMA, "label": pl.String})
        table = table.with_columns(pl.col("label").str.split("\n"))
        metadata_keys = sorted({key for values in index.metadata.values() for key in values})
        metadata = [index.metadata.get(row["shot"], {}) for row in rows]
        return table.with_columns(
            pl.Series(_METADATA_PREFIX + key, [values.get(key) for values in metadata], pl.String)
            for key in metadata_keys
        )


def _generate_rows(
    index: StoreIndex, histories: Mapping[int, LabelHistory]
) -> Iterator[dict[str, Any]]:
    quarantine = {int(key): text for key, text in index.quarantine.items() if key.isdecimal()}
    for shot in sorted(index.conversions.keys() | quarantine.keys() | index.excluded.keys()):
        record = index.conversions.get(shot)
        row: dict[str, Any] = {"shot": shot, "is_stored": False}
        if record and not record.error_message:
            row |= _describe_labels(index, shot, histories.get(shot))
            row["is_stored"] = True
            row["duration_s"] = record.end - record.start
            row["peak_current_a"] = record.peak_current or None
        if reason := index.excluded.get(shot) or quarantine.get(shot):
            row["label"] = ["excluded" if shot in index.excluded else "quarantined"]
            row["reason"] = reason
        yield {"label": ["unlabeled"]} | row


def _describe_labels(index: StoreIndex, shot: int, history: LabelHistory | None) -> dict[str, Any]:
    classes = index.data_schema.classes
    edited = history.labels if history else _NO_EDIT
    if edited.states is not None:
        states = {interval.state for interval in edited.states}
    elif intervals := get_source_intervals(index, shot):
        states = {classes[interval.state] for interval in intervals if interval.state >= 0}
    else:
        counts = index.conversions[shot].state_counts
        states = {name for name, count in zip(classes, counts, strict=False) if count}
    names = [name for name in classes if name in states]
    if outcome := edited.disruption or get_source_outcome(index, shot):
        return {
            "label": ["normal" if outcome.t_disrupt is None else "disruptive", *names],
            "t_disrupt": outcome.t_disrupt,
            "origin": describe_origin(index, shot, history, "disruption"),
        }
    if names:
        return {"label": names, "origin": describe_origin(index, shot, history, "states")}
    return {}


def _count_values(column: pl.Series) -> dict[str, int]:
    values = column.explode(empty_as_null=True) if column.dtype == pl.List else column
    return dict(values.drop_nulls().sort().value_counts(name="n").sort(column.name).rows())


def _find_column(table: pl.DataFrame, key: str) -> pl.Expr | None:
    """Return the field or metadata column named `key`, ignoring case."""
    names = {name.lower(): name for name in table.columns}
    name = names.get(key.lower()) or names.get(_METADATA_PREFIX + key.lower())
    return None if name is None else pl.nth(table.get_column_index(name))


def _parse_search_term(term: str, table: pl.DataFrame) -> pl.Expr:
    if match := re.fullmatch(r"([0-9]{1,15})-([0-9]{1,15})", term):
        return pl.col("shot").is_between(int(match[1]), int(match[2]))
    match = re.fullmatch(r"(.+?)(>=|<=|=|>|<)(.+)", term)
    if match and (column := _find_column(table, match[1])) is not None:
        _, symbol, text = match.groups()
        if match[1].lower() == "label":
            return column.list.contains(text)
        compare = _COMPARISONS.get(symbol, operator.eq)
        try:
            return compare(column.cast(pl.Float64, strict=False), float(text))
        except ValueError:
            return compare(column.cast(pl.String).str.to_lowercase(), text.lower())
    if term.isdecimal():
        return pl.col("shot").cast(pl.String).str.contains(term, literal=True)
    texts = pl.selectors.string().as_expr().str.to_lowercase()
    has_text = pl.any_horizontal(texts.str.contains(term.lower(), literal=True))
    return has_text | pl.col("label").list.contains(term)
