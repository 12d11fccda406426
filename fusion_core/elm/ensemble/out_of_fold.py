"""Out-of-fold logits, the decoders that are fitted to them, and the ELM detectors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.ensemble.decoder_fitting import ShotLogits, compute_graph_costs, fit_decoder
from fusion_core.elm.ensemble.decoding import Decoder
from fusion_core.elm.ensemble.members import stack_arrays
from fusion_core.elm.ensemble.model import EnsembleModel
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.events.training import fit_elm_detector
from fusion_core.elm.labels import get_labels
from fusion_core.errors import DataError
from fusion_core.parallel import map_threaded
from fusion_core.storage.hashing import hash_text

_MAX_TUNING_ROW_COUNT = 200_000
_MIN_TUNING_SHOT_COUNT = 20


def select_tuning_shots(dataset: Dataset, held_out_shots: Collection[int]) -> list[int]:
    """Return labeled shots in a fixed pseudo-random order, up to a bounded number of rows."""
    shots: list[int] = []
    row_count = 0
    for shot in sorted(held_out_shots, key=hash_text):
        if row_count >= _MAX_TUNING_ROW_COUNT and len(shots) >= _MIN_TUNING_SHOT_COUNT:
            break
        labels = get_labels(dataset[shot])
        if (labels >= 0).any():
            shots.append(shot)
            row_count += len(labels)
    if not shots:
        raise DataError("no held-out shot has a labeled row to calibrate on. Add labeled shots.")
    return sorted(shots)


def predict_out_of_fold_logits(
    model: EnsembleModel,
    dataset: Dataset,
    shots: Sequence[int],
    causal: bool,
    pathways: Collection[str],
    progress_label: str,
) -> dict[int, ShotLogits]:
    def predict_shot(shot_number: int) -> ShotLogits:
        fold_model = replace(model, fold_index=model.metadata.fold_indices[shot_number])
        shot = dataset[shot_number]
        return ShotLogits(fold_model.predict_logits(shot, causal, pathways), get_labels(shot))

    return dict(zip(shots, map_threaded(predict_shot, shots, progress_label), strict=True))


def get_graph_costs(model: EnsembleModel) -> FloatArray:
    metadata = model.metadata
    counts = np.array(metadata.transition_counts)
    return compute_graph_costs(metadata.study.definitions, metadata.data_schema.classes, counts)


def fit_decoders(
    model: EnsembleModel,
    logits_by_shot: Mapping[int, ShotLogits],
    pathways: Collection[str],
    causal: bool,
    fold_count: int,
) -> Decoder:
    """Stack a decoder per fold, fitted on the other folds if there are any, and one on all."""
    fold_indices = model.metadata.fold_indices
    graph_costs = get_graph_costs(model)
    served = fit_decoder(list(logits_by_shot.values()), pathways, graph_costs, causal)
    decoders = []
    for fold_index in range(fold_count):
        others = [item for shot, item in logits_by_shot.items() if fold_indices[shot] != fold_index]
        decoders.append(fit_decoder(others, pathways, graph_costs, causal) if others else served)
    return Decoder(*stack_arrays([*decoders, served]))


def fit_elm_detectors(
    model: EnsembleModel, dataset: Dataset, shots: Sequence[int], fold_count: int
) -> tuple[ElmDetector | None, ...]:
    """Fit to the labeled ELM times and out-of-fold states, per fold as in `fit_decoders`."""
    if (signal_name := model.layout.burst_signal) is None:
        return ()
    fold_indices = model.metadata.fold_indices
    examples = {
        number: (
            shot,
            replace(model, fold_index=fold_indices[number]).predict_resampled(dataset[number]),
        )
        for number in shots
        if (shot := dataset.read_native_shot(number)).elm_times is not None
    }
    if not examples:
        return ()
    return tuple(
        fit_elm_detector(
            (example for number, example in examples.items() if fold_indices[number] != fold_index),
            signal_name,
        )
        for fold_index in range(fold_count + 1)
    )
