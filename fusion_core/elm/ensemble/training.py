"""Train an ensemble: a member per fold, and then decoders on the out-of-fold logits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from fusion_core.arrays import IntArray
from fusion_core.datasets.cross_fitting import Fold, TrainingPlan
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.split_rules import FOLD_COUNT
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.ensemble.decoding import Decoder
from fusion_core.elm.ensemble.feature_spec import compute_network_stride, fit_feature_spec
from fusion_core.elm.ensemble.knowledge_fitting import fit_knowledge
from fusion_core.elm.ensemble.member_fitting import MemberFitter
from fusion_core.elm.ensemble.model import EnsembleMetadata, EnsembleModel
from fusion_core.elm.ensemble.out_of_fold import (
    fit_decoders,
    fit_elm_detectors,
    predict_out_of_fold_logits,
    select_tuning_shots,
)
from fusion_core.elm.ensemble.preprocessing import RowLayout
from fusion_core.elm.ensemble.sampling import SequenceSampler
from fusion_core.elm.labels import count_classes, count_transition_pairs, get_labels
from fusion_core.errors import DataError
from fusion_core.models.input_profile import InputProfile
from fusion_core.storage.hashing import hash_text

# From this many validation shots on, they are the only fold.
MIN_VALIDATION_SHOT_COUNT = 40
_MAX_STATISTICS_SHOT_COUNT = 100
_SIGNAL_DROPOUT_RATE = 0.15


def train_model(
    study_name: str,
    dataset: Dataset,
    config: ElmTrainingConfig,
    plan: TrainingPlan,
    checkpoint_path: Path | None = None,
) -> EnsembleModel | None:
    """Return the model. In a distributed run, ranks other than 0 return None."""
    class_count = len(dataset.data_schema.classes)
    counts_by_shot = _count_classes_by_shot(dataset, plan.training_shots)
    class_counts = np.sum(list(counts_by_shot.values()), axis=0)
    member_shots, served_members = _plan_members(plan, counts_by_shot)
    layout = RowLayout(config, list(dataset.data_schema.table_schema.signals))
    shots = [dataset[shot] for shot in _select_statistics_shots(counts_by_shot)]
    sampling_steps_s = [dataset.index.shards[shot].sampling_step_s for shot in counts_by_shot]
    spec = fit_feature_spec(layout, shots, config.dt_s / float(np.median(sampling_steps_s)))
    stride = compute_network_stride(spec, shots)
    class_weights = np.maximum(class_counts, 1.0) ** -config.ensemble_params.class_balance
    sampler = SequenceSampler(dataset, layout, spec, stride, class_weights)
    sequences = sampler.sample_sequences(counts_by_shot, config.seed, f"{study_name}: features")
    is_required = np.array([name == layout.burst_signal for name in layout.input_names])
    dropout_rates = _SIGNAL_DROPOUT_RATE * ~is_required * (len(is_required) > 1)
    fitter = MemberFitter(
        study_name, config, spec, sequences, member_shots, class_count, dropout_rates
    )
    if (result := fitter.fit_members(checkpoint_path)) is None:
        return None
    members, epoch_losses = result
    tuning_shots = select_tuning_shots(dataset, plan.held_out_shots)
    metadata = EnsembleMetadata(
        task="elm",
        data_schema=dataset.data_schema,
        fitted_on={"features, trees, networks and cases": plan.training_shots},
        tuned_on={
            "pathway weights, transition costs, calibration, ELM detector": tuple(tuning_shots)
        },
        study=config,
        class_counts=class_counts.tolist(),
        transition_counts=np.sum(
            [count_transition_pairs(get_labels(shot), class_count) for shot in shots], axis=0
        ).tolist(),
        network_stride=stride,
        member_shots=member_shots,
        served_members=served_members,
        fold_indices=plan.fold_indices,
        epoch_losses=tuple(epoch_losses),
    )
    required_signals = is_required[: len(layout.signal_names)]
    profile = InputProfile.from_dataset(dataset, plan.training_shots, config, required_signals)
    cases, physics_weights = fit_knowledge(config, layout, spec, shots, member_shots, class_count)
    unfitted_decoders = Decoder(*np.zeros((4, 0)))
    model = EnsembleModel(
        metadata, profile, spec, members, cases, physics_weights, unfitted_decoders
    )
    model = _add_decoders(study_name, model, dataset, tuning_shots, len(plan.folds))
    detectors = fit_elm_detectors(model, dataset, tuning_shots, len(plan.folds))
    return replace(model, metadata=metadata.model_copy(update={"elm_detectors": detectors}))


def _add_decoders(
    study_name: str, model: EnsembleModel, dataset: Dataset, shots: Sequence[int], fold_count: int
) -> EnsembleModel:
    decoders_by_mode = []
    for causal in (False, True):
        label = f"{study_name}: {'causal' if causal else 'offline'} calibration"
        logits = predict_out_of_fold_logits(model, dataset, shots, causal, model.pathways, label)
        decoders_by_mode.append(fit_decoders(model, logits, model.pathways, causal, fold_count))
    arrays = (np.stack(modes, axis=1) for modes in zip(*decoders_by_mode, strict=True))
    return replace(model, decoders=Decoder(*arrays))


def _count_classes_by_shot(dataset: Dataset, shots: Sequence[int]) -> dict[int, IntArray]:
    """Return the rows per class of each shot that has labeled rows."""
    class_count = len(dataset.data_schema.classes)
    counts = {shot: count_classes(get_labels(dataset[shot]), class_count) for shot in shots}
    if (labeled_class_count := np.count_nonzero(sum(counts.values()))) < 2:
        raise DataError(
            f"one class only: the training shots have {labeled_class_count} of the states on the "
            "grid, and 2 are required. Add shots with other states, or lower dt_ms."
        )
    return {shot: shot_counts for shot, shot_counts in counts.items() if shot_counts.any()}


def _plan_members(
    plan: TrainingPlan, labeled_shots: Collection[int]
) -> tuple[tuple[tuple[int, ...], ...], tuple[int, ...]]:
    """Return each member's training shots, and the members to serve.

    These are the folds' members if each has learned from half of the shots and together they have
    learned from all. Otherwise one more member is fitted on all shots.
    """
    member_shots = tuple(fold.training_shots for fold in plan.folds)
    for fold in plan.folds:
        if not any(shot in labeled_shots for shot in fold.training_shots):
            raise DataError(
                f"no labeled row is left to train on when shots {list(fold.held_out_shots)} are "
                "held out. Add labeled shots."
            )
    is_covered = set(chain(*member_shots)) == set(plan.training_shots)
    if is_covered and 2 * min(map(len, member_shots)) >= len(plan.training_shots):
        return member_shots, tuple(range(len(member_shots)))
    return (*member_shots, plan.training_shots), (len(member_shots),)


def _select_statistics_shots(counts_by_shot: Mapping[int, IntArray]) -> list[int]:
    """Take shots from each class in turn, so that a bounded sample has the rare classes."""
    shots = sorted(counts_by_shot, key=hash_text)
    counts = np.array([counts_by_shot[shot] for shot in shots])
    shots_by_class = [[shots[index] for index in np.flatnonzero(column)] for column in counts.T]
    interleaved = dict.fromkeys(chain(*zip_longest(*shots_by_class)))
    return sorted([shot for shot in interleaved if shot is not None][:_MAX_STATISTICS_SHOT_COUNT])


def fit_on_shots(
    study_name: str, dataset: Dataset, config: ElmTrainingConfig, shots: Sequence[int]
) -> EnsembleModel:
    """Train in this process on `shots` alone, which are divided into folds in their order."""
    labeled_shots = dataset.exclude_adopted(shots)
    groups = [labeled_shots[index::FOLD_COUNT] for index in range(FOLD_COUNT)]
    folds = tuple(
        Fold(index, tuple(shot for shot in shots if shot not in group), tuple(group))
        for index, group in enumerate(filter(None, groups))
    )
    config = config.model_copy(update={"devices": 1, "nodes": 1})
    model = train_model(study_name, dataset, config, TrainingPlan(tuple(shots), folds))
    assert model is not None
    return model
