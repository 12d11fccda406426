"""The columns of `--explain`: evidence, prototypes, each pathway's part, and similar cases."""

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.ensemble.decoding import PATHWAYS
from fusion_core.elm.ensemble.features import compute_features
from fusion_core.elm.ensemble.knowledge import compute_prototype_activations
from fusion_core.elm.ensemble.model import EnsembleModel
from fusion_core.preprocessing.resampling import ResampledShot

_CASE_COUNT = 5


def create_explanation_table(
    model: EnsembleModel,
    shot: ResampledShot,
    causal: bool,
    logits: FloatArray,
    probabilities: FloatArray,
) -> pl.DataFrame:
    """`gate_<pathway>` is a pathway's fraction of the support for the state over the runner-up."""
    definitions = model.metadata.study.definitions
    evidence = model.knowledge.scale_evidence(model.layout.select_evidence(shot.values))
    activations = compute_prototype_activations(definitions, evidence)
    ranking = np.argsort(probabilities, axis=1)
    rows = np.arange(len(logits))
    margins = logits[rows, :, ranking[:, -1]] - logits[rows, :, ranking[:, -2]]
    support = np.maximum(margins * model.get_decoder(causal).pathway_weights, 0)
    gates = (support / np.maximum(support.sum(1, keepdims=True), 1e-9)).astype(np.float32)
    columns = {
        **{f"evidence_{name}": evidence[:, i] for i, name in enumerate(definitions.evidence)},
        **{f"prototype_{n}": activations[:, i] for i, n in enumerate(definitions.prototypes)},
        **{
            f"gate_{name}": gates[:, i] for i, name in enumerate(PATHWAYS) if name in model.pathways
        },
    }
    return pl.DataFrame(columns).fill_nan(None).hstack(_create_case_columns(model, shot))


def compute_shot_similarities(model: EnsembleModel, shot: ResampledShot) -> dict[int, float]:
    """Return each training shot's fraction of the cases that are retrieved for `shot`."""
    cases, _ = _find_cases(model, shot)
    shots, counts = np.unique(model.case_memory.shot_numbers[cases[cases >= 0]], return_counts=True)
    return dict(zip(shots.tolist(), (counts / counts.sum()).tolist(), strict=True))


def _find_cases(model: EnsembleModel, shot: ResampledShot) -> tuple[IntArray, FloatArray]:
    evidence = model.knowledge.scale_evidence(model.layout.select_evidence(shot.values))
    features = compute_features(model.feature_spec, model.layout.select_feature_inputs(shot.values))
    case_shots = model.list_case_shots(shot.number)
    return model.knowledge.find_cases(evidence, features, case_shots, _CASE_COUNT)


def _create_case_columns(model: EnsembleModel, shot: ResampledShot) -> list[pl.Series]:
    memory = model.case_memory
    states = pl.Series(model.metadata.data_schema.classes).gather(memory.labels)
    cases = pl.DataFrame({"shot": memory.shot_numbers, "time": memory.times_s, "state": states})
    all_indices, all_similarities = _find_cases(model, shot)
    columns = []
    for rank, indices in enumerate(all_indices.T):
        table = cases.select(pl.all().gather(pl.Series(indices).replace(-1, None)))
        similarities = pl.Series(np.where(indices >= 0, all_similarities[:, rank], np.nan))
        table = table.with_columns(similarity=similarities.fill_nan(None))
        columns += table.select(pl.all().name.prefix(f"case{rank + 1}_")).get_columns()
    return columns
