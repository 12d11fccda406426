"""Which shots to label next. A background thread scores the shots, and keeps its results."""

from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock

from pydantic import BaseModel

from fusion_core.config.study import LabelKind
from fusion_core.errors import DataError
from fusion_core.shots.label_history import LabelHistory
from fusion_core.shots.parquet import read_shot
from fusion_core.shots.store import StoreIndex, get_shot_path
from fusion_web.labels import get_source_intervals, get_source_labels, get_source_outcome
from fusion_web.suggestions import describe_suggestion, measure_disagreement, suggest_label_set
from fusion_web.workspace_reader import ServedModel, WorkspaceReader


class ReviewItem(BaseModel):
    """`priority` is the uncertainty or the disagreement, from 0 to 1."""

    shot: int
    priority: float
    description: str


class ReviewQueue(BaseModel):
    """Partial until `scored_count` equals `total_count`. `skipped` has each shot's reason."""

    run: str
    scored_count: int
    total_count: int
    unlabeled: list[ReviewItem]
    contradicted: list[ReviewItem]
    skipped: dict[int, str]


@dataclass(frozen=True)
class _ScoringJob:
    """`future` gives an item, the reason for skipping the shot, or None for an agreeing label."""

    version: Hashable
    is_labeled: bool
    future: Future[ReviewItem | str | None]


class ReviewQueueBuilder:
    def __init__(self, reader: WorkspaceReader) -> None:
        self._reader = reader
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._jobs: dict[tuple[str, int], _ScoringJob] = {}
        self._lock = Lock()

    def stop_scoring(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def get_queue(self, study: str) -> ReviewQueue:
        """Return the results so far, and start scoring the shots that are new or changed."""
        served = self._reader.load_champion_model(study)
        with self._lock:
            jobs = self._submit_jobs(served)
        results = {shot: job.future.result() for shot, job in jobs.items() if job.future.done()}
        items = [result for result in results.values() if isinstance(result, ReviewItem)]
        items.sort(key=lambda item: -item.priority)
        return ReviewQueue(
            run=served.champion.run,
            scored_count=len(results),
            total_count=len(jobs),
            unlabeled=[item for item in items if not jobs[item.shot].is_labeled],
            contradicted=[item for item in items if jobs[item.shot].is_labeled],
            skipped={shot: result for shot, result in results.items() if isinstance(result, str)},
        )

    def _submit_jobs(self, served: ServedModel) -> dict[int, _ScoringJob]:
        reader = self._reader
        device = reader.get_study_config(served.study).device
        if (index := reader.find_index(device)) is None:
            return {}
        is_event_task = served.task.label_kind == LabelKind.EVENT
        histories = reader.load_histories(device)
        test_shots = reader.list_test_shots(device)
        candidates = []
        for shot, record in index.usable_shots.items():
            edited = histories.get(shot, LabelHistory()).labels
            if is_event_task:
                is_reviewed = edited.disruption is not None
                source_label: Hashable = get_source_outcome(index, shot)
            else:
                is_reviewed = edited.states is not None
                source_label = get_source_intervals(index, shot) or any(record.state_counts)
            if not is_reviewed and not (source_label and shot in test_shots):
                version = (served.champion.model, record.digest, source_label, shot in test_shots)
                candidates.append((bool(source_label), shot, version))
        jobs = {}
        for is_labeled, shot, version in sorted(candidates):
            job = self._jobs.get((served.study, shot))
            if job is None or job.version != version:
                if job:
                    job.future.cancel()
                future = self._executor.submit(
                    self._score_shot, served, index, shot, is_labeled, shot in test_shots
                )
                job = _ScoringJob(version, is_labeled, future)
            jobs[shot] = self._jobs[served.study, shot] = job
        return jobs

    def _score_shot(
        self, served: ServedModel, index: StoreIndex, number: int, is_labeled: bool, is_test: bool
    ) -> ReviewItem | str | None:
        if is_test:
            return ReviewItem(shot=number, priority=1, description="not consulted: a test shot")
        model = served.model.select_held_out_model(number)
        if model is None:
            return "the champion was fitted on this shot, and has no model for its fold"
        device = self._reader.get_study_config(served.study).device
        try:
            # Read past the reader's cache, which holds the shots that users are viewing.
            store_directory = self._reader.workspace.get_store_directory(device)
            shot = read_shot(get_shot_path(store_directory, number))
            device_config = self._reader.get_device_config(device)
            suggestion = suggest_label_set(served, model, shot, device_config)
        except DataError as error:
            return str(error)
        if not is_labeled:
            description = describe_suggestion(suggestion.labels)
            return ReviewItem(shot=number, priority=suggestion.uncertainty, description=description)
        labels = get_source_labels(index, shot)
        disagreement = measure_disagreement(suggestion, labels, shot.time[-1] - shot.time[0])
        if disagreement is None:
            return None
        return ReviewItem(shot=number, priority=disagreement[0], description=disagreement[1])
