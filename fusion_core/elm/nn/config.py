"""The constructor arguments of a network."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class NetworkConfig:
    """A network's sizes and switches. `width=None` selects the backbone's default width."""

    window_length: int
    channel_count: int
    class_count: int
    width: int | None = None
    patch_length: int = 20
    dropout: float = 0.1
    standardize_windows: bool = False
    decision_scale: float = 0.5
    ablations: tuple[str, ...] = ()


@dataclass(frozen=True)
class KnowledgeTensors:
    """The fixed part of the knowledge. Graph nodes are the evidence, prototypes, then states."""

    evidence_count: int
    prototype_classes: Tensor  # (Q, K), one-hot; zero for a state that the study lacks
    state_classes: Tensor  # (state_count, K), likewise
    edge_index: Tensor  # (2, edge_count)
    edge_type: Tensor
    edge_weight: Tensor
    relation_count: int
    case_keys: Tensor  # (N, key_width)
    case_class_fractions: Tensor  # (N, K)
    rare_class_mask: Tensor  # (K,), 1 for a rare class
