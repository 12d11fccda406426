"""Each pathway's paired gain, from out-of-fold logits and without retraining a member."""

from collections.abc import Collection, Mapping
from typing import get_args

import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.config import Pathway
from fusion_core.elm.ensemble.decoder_fitting import ShotLogits, fit_decoder
from fusion_core.elm.ensemble.decoding import decode_probabilities
from fusion_core.elm.ensemble.model import EnsembleModel
from fusion_core.elm.ensemble.out_of_fold import (
    get_graph_costs,
    predict_out_of_fold_logits,
    select_tuning_shots,
)
from fusion_core.elm.metrics import StateCounts
from fusion_core.metrics.multiclass import estimate_metric

KNOWLEDGE_PATHWAYS = ("physics", "graph", "retrieval")


def create_pathway_table(study_name: str, model: EnsembleModel, dataset: Dataset) -> pl.DataFrame:
    """Return the offline scores with each pathway, less those without it, with 95% intervals."""
    shots = select_tuning_shots(dataset, model.metadata.fold_indices)
    available = {*model.pathways, *KNOWLEDGE_PATHWAYS}
    label = f"{study_name}: pathway gains"
    logits = predict_out_of_fold_logits(model, dataset, shots, False, available, label)
    served = _score_pathways(model, logits, model.pathways)
    rows = []
    for pathway in get_args(Pathway):
        toggled = set(model.pathways) ^ {pathway}
        if pathway not in available or not toggled & {"trees", "network"}:
            continue
        is_used = pathway in model.pathways
        alternative = _score_pathways(model, logits, toggled)
        row: dict[str, object] = {"pathway": pathway, "used": is_used, "shots": len(shots)}
        for name in ("kappa", "macro_f1"):
            gains = (served[name] - alternative[name]) * (1 if is_used else -1)
            gain = estimate_metric(gains, len(shots), baseline=0)
            row |= {f"{name}_gain": gain.value, f"{name}_low": gain.low, f"{name}_high": gain.high}
        rows.append(row)
    return pl.DataFrame(rows)


def _score_pathways(
    model: EnsembleModel, logits_by_shot: Mapping[int, ShotLogits], pathways: Collection[str]
) -> dict[str, FloatArray]:
    shots = list(logits_by_shot.values())
    decoder = fit_decoder(shots, pathways, get_graph_costs(model), causal=False)
    dt_ms = model.metadata.study.dt_ms
    return StateCounts.from_shot_counts(
        StateCounts.from_predictions(labels, decode_probabilities(decoder, logits, False), dt_ms)
        for logits, labels in shots
    ).compute_resampled_metrics()
