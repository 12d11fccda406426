"""TimeFilter: patches are graph nodes, and a gate selects the edge types that each node keeps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import (
    FeedForward,
    ResidualNorm,
    compute_token_indices,
    create_embedding_table,
    merge_heads,
    split_heads,
    split_patches,
)

_DROPPED_EDGE_FRACTION = 0.1
_TOP_P = 0.5
_BALANCE_LOSS_WEIGHT = 0.05


class TimeFilter(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2, head_count: int = 8) -> None:
        super().__init__(config, config.patch_length)
        channel_indices, patch_indices = compute_token_indices(
            config.channel_count, self.patch_count
        )
        node_count = len(patch_indices)
        is_same_time = patch_indices[:, None] == patch_indices
        is_same_channel = channel_indices[:, None] == channel_indices
        edge_masks = [
            is_same_time & ~is_same_channel,
            is_same_channel & ~is_same_time,
            ~is_same_time & ~is_same_channel,
        ]
        self.edge_masks = nn.Buffer(torch.stack(edge_masks, 1).float(), persistent=False)
        self.embedding = nn.Linear(self.patch_length, self.width)
        self.positions = create_embedding_table(node_count, self.width)
        self.layers = nn.ModuleList(
            _FilterLayer(self.width, head_count, node_count, config.dropout)
            for _ in range(layer_count)
        )
        self.head = ChannelHead(config, self.patch_count, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        patches = split_patches(signals.mT, self.patch_length)
        nodes = self.embedding(patches).flatten(1, 2) + self.positions
        imbalances = []
        for layer in self.layers:
            nodes, imbalance = layer(nodes, self.edge_masks)
            imbalances.append(imbalance)
        balance_loss = _BALANCE_LOSS_WEIGHT * torch.stack(imbalances).mean(0)
        return BackboneOutput(nodes.unflatten(1, (-1, self.patch_count)), balance_loss)


def compute_top_p_mask(probabilities: Tensor) -> Tensor:
    """Mark the smallest set along the last axis whose probabilities sum to more than `_TOP_P`."""
    is_more_probable = probabilities[..., None, :] > probabilities[..., None]
    return (is_more_probable * probabilities[..., None, :]).sum(-1) <= _TOP_P


class _FilterLayer(nn.Module):
    def __init__(self, width: int, head_count: int, node_count: int, dropout: float) -> None:
        super().__init__()
        self.head_count = head_count
        self.source = nn.Linear(width, width)
        self.target = nn.Linear(width, width)
        self.message = nn.Linear(width, width)
        self.gate = nn.Linear(node_count, 3, bias=False)
        self.noise = nn.Linear(node_count, 3, bias=False)
        self.residual_norm = ResidualNorm(width, dropout)
        self.feed_forward = FeedForward(width, dropout)

    def forward(self, nodes: Tensor, edge_masks: Tensor) -> tuple[Tensor, Tensor]:
        node_count = nodes.shape[1]
        source = split_heads(self.source(nodes), self.head_count)
        target = split_heads(self.target(nodes), self.head_count)
        message = split_heads(self.message(nodes), self.head_count)
        affinity = functional.gelu(target @ source.mT * source.shape[-1] ** -0.5)
        dropped_count = int(_DROPPED_EDGE_FRACTION * node_count)
        dropped_indices = affinity.topk(dropped_count, largest=False, sorted=False).indices
        logits = self.gate(affinity)
        if self.training:
            logits = logits + torch.randn_like(logits) * functional.softplus(self.noise(affinity))
        probabilities = logits.softmax(-1)
        # Straight-through estimator: a hard selection with the gradient of the probabilities.
        selection = compute_top_p_mask(probabilities) + (probabilities - probabilities.detach())
        adjacency = torch.einsum("bhnf,nfm->bhnm", selection, edge_masks)
        adjacency = adjacency.scatter(-1, dropped_indices, 0.0)
        adjacency = adjacency + torch.eye(node_count, device=nodes.device)
        weights = functional.normalize(affinity.softmax(-1) * adjacency, p=1, dim=-1)
        usage = probabilities.mean((1, 2))
        imbalance = usage.var(-1, correction=0) / usage.mean(-1) ** 2
        update = merge_heads(weights @ message)
        return self.feed_forward(self.residual_norm(nodes, update)), imbalance
