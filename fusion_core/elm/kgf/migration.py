"""Read the networks of format 1 models."""

from typing import Any

# Format 1 had no `model_params`, and these backbones had other defaults.
FORMAT_1_BACKBONE_PARAMS: dict[str, dict[str, Any]] = {
    "crosslinear": {"linear_head": True},
    "timesnet": {"period_count": 3, "kernel_count": 3},
}
# The module attributes in the tensor keys of format 1, and their present names.
_ATTRIBUTE_NAMES = {
    "across": "cross_channel",
    "active": "activation_embedding",
    "add": "residual_norm",
    "add_across": "cross_channel_norm",
    "add_within": "self_attention_norm",
    "attend": "attention",
    "blends": "blend_weights",
    "calibrate": "calibration",
    "classify": "classifier",
    "coarsen": "downsampling",
    "convolve": "convolution",
    "doubt_offsets": "uncertainty_offsets",
    "doubt_slopes": "uncertainty_slopes",
    "embed": "embedding",
    "embed_whole": "window_embedding",
    "feed": "feed_forward",
    "finish": "sample_head",
    "fusions": "feature_fusions",
    "guide": "knowledge_fusion",
    "identity": "node_embedding",
    "known": "coverage_embedding",
    "levels": "statistics_projection",
    "mask": "coverage_projection",
    "merge": "redistribution",
    "mix": "channel_mixer",
    "offer": "core_projection",
    "opened": "gates_enabled",
    "out": "output",
    "project": "evidence_projection",
    "read": "readout",
    "refine": "upsampling",
    "remainder": "seasonal",
    "stars": "blocks",
    "strength": "scale",
    "to_window": "window_projections",
    "token": "token_projection",
    "trace": "time_projection",
    "update": "mlp",
    "votes": "lag_head",
    "within": "self_attention",
}


def migrate_tensor_key(format_1_key: str) -> str:
    return ".".join(_ATTRIBUTE_NAMES.get(name, name) for name in format_1_key.split("."))
