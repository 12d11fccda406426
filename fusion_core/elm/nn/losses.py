"""The three groups of losses: point-wise, knowledge and safety.

Every term is a ratio of sums over windows. Summing across processes before dividing makes a
distributed step equal a single-process step at the same global batch.
"""

from typing import NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from fusion_core.elm.nn.decision_fusion import FusionOutput
from fusion_core.elm.nn.network import NetworkOutput
from fusion_core.elm.nn.pathways import EPSILON

_FOCAL_EXPONENT = 1.5
# A gate counts as saturated beyond this distance from 0.5.
_SATURATION_DISTANCE = 0.45
TERM_WEIGHTS = {
    # Point-wise. `base` is the cross-entropy before fusion, and `auxiliary` the backbone's own.
    "cross_entropy": 1.0,
    "focal": 0.5,
    "soft_f1": 0.5,
    "base": 0.3,
    "auxiliary": 1.0,
    # Knowledge. `pathways` is the mean over the physics, graph and retrieval pathways.
    "pathways": 0.3,
    "coordinated": 0.2,
    "consistency": 0.05,
    # Safety
    "degradation": 0.1,
    "suppression": 0.2,
    "feature_drift": 0.05,
    "saturation": 0.1,
}


class _WeightedSum(NamedTuple):
    total: Tensor
    weight: Tensor


class KgfLoss(nn.Module):
    def __init__(self, class_weights: Tensor, rare_class_mask: Tensor) -> None:
        super().__init__()
        self.class_weights = nn.Buffer(class_weights, persistent=False)
        self.rare_class_mask = nn.Buffer(rare_class_mask, persistent=False)
        self.class_indices = nn.Buffer(torch.arange(len(class_weights)), persistent=False)
        self.term_weights = nn.Buffer(torch.tensor([*TERM_WEIGHTS.values()]), persistent=False)

    def forward(self, output: NetworkOutput, labels: Tensor) -> Tensor:
        terms = self.compute_terms(output, labels)
        zero = self.term_weights.new_zeros(())
        return torch.stack([terms.get(name, zero) for name in TERM_WEIGHTS]) @ self.term_weights

    def compute_terms(self, output: NetworkOutput, labels: Tensor) -> dict[str, Tensor]:
        """Return the unweighted terms that apply to `output`. `nll` is negative log-likelihood."""
        # (B, K, T): softmax is vectorized over the last axis. Unlabeled samples are all zero.
        targets = (labels[:, None] == self.class_indices[:, None]).float()
        weights = (targets * self.class_weights[:, None]).sum(1)
        log_probabilities = _compute_log_probabilities(output.logits)
        probabilities = log_probabilities.exp() * (weights > 0)[:, None]
        nll = -(log_probabilities * targets).sum(1)
        true_positives = probabilities * targets
        focal_factor = (1 - true_positives.sum(1)).clamp(min=EPSILON) ** _FOCAL_EXPONENT
        sums = {
            "cross_entropy": _sum_weighted(nll, weights),
            "focal": _sum_weighted(focal_factor * nll, weights),
        }
        if output.auxiliary_loss is not None:
            sums["auxiliary"] = _sum_weighted(output.auxiliary_loss, (weights.sum(1) > 0).float())
        if output.fusion is not None:
            base_nll = -(_compute_log_probabilities(output.base_logits) * targets).sum(1)
            sums["base"] = _sum_weighted(base_nll, weights)
            sums |= self._sum_knowledge_terms(output.fusion, targets.sum(2))
            sums |= self._sum_safety_terms(output, output.fusion, targets, nll, base_nll.detach())
        class_counts = torch.stack([true_positives, probabilities, targets]).sum((1, 3))
        return _reduce_terms(sums, class_counts)

    def _sum_knowledge_terms(
        self, fusion: FusionOutput, label_counts: Tensor
    ) -> dict[str, _WeightedSum]:
        majority_classes = label_counts.argmax(1)
        weights = self.class_weights[majority_classes] * (label_counts.sum(1) > 0)
        pathway_probabilities = [output.probabilities for output in fusion.pathway_outputs]
        probabilities = torch.stack([fusion.knowledge_probabilities, *pathway_probabilities], 1)
        log_probabilities = probabilities.clamp(min=EPSILON).log()
        # A mask, because the CUDA gradient of `gather` is not deterministic.
        is_majority = majority_classes[:, None, None] == self.class_indices
        nll = -(log_probabilities * is_majority).sum(-1)
        pathway_weights = weights[:, None] * (fusion.reliability > 0)
        log_ratios = log_probabilities[:, 1:] - log_probabilities[:, :1].detach()
        divergence = (probabilities[:, 1:] * log_ratios).sum(-1)
        return {
            "coordinated": _sum_weighted(nll[:, 0], weights),
            "pathways": _sum_weighted(nll[:, 1:], pathway_weights),
            "consistency": _sum_weighted(divergence, pathway_weights),
        }

    def _sum_safety_terms(
        self,
        output: NetworkOutput,
        fusion: FusionOutput,
        targets: Tensor,
        nll: Tensor,
        base_nll: Tensor,
    ) -> dict[str, _WeightedSum]:
        label_counts = targets.sum((1, 2))
        is_labeled = (label_counts > 0).float()
        is_rare = (targets * self.rare_class_mask[:, None]).sum(1)
        # Unlike a hinge, softplus still rewards a correction that lowers the loss.
        degradation = functional.softplus((nll - base_nll).sum(1) / label_counts.clamp(min=1))
        update_size = output.token_update.estimate_mean_square() if output.token_update else 0
        unreliability = 1 - fusion.reliability.detach().mean(1)
        excess = ((fusion.uncertainty - 0.5).abs() - _SATURATION_DISTANCE).relu().mean(1)
        return {
            "degradation": _sum_weighted(degradation, is_labeled),
            "suppression": _sum_weighted(((-base_nll).exp() - (-nll).exp()).relu(), is_rare),
            "feature_drift": _sum_weighted(unreliability * update_size, is_labeled),
            "saturation": _sum_weighted(excess / (0.5 - _SATURATION_DISTANCE), is_labeled),
        }


def _reduce_terms(sums: dict[str, _WeightedSum], class_counts: Tensor) -> dict[str, Tensor]:
    """Sum over processes in one collective call, then form the means and the soft F1 loss."""
    stacked_sums = torch.stack([value for pair in sums.values() for value in pair])
    reduced = _sum_over_processes(torch.cat([stacked_sums, class_counts.flatten()]))
    reduced_sums, reduced_counts = reduced.split([len(stacked_sums), class_counts.numel()])
    totals, weights = reduced_sums.view(-1, 2).T
    true_positive_counts, predicted_counts, label_counts = reduced_counts.view(3, -1)
    class_f1 = 2 * true_positive_counts / (predicted_counts + label_counts + EPSILON)
    soft_f1 = class_f1.sum() / (label_counts > 0).sum().clamp(min=1)
    return dict(zip(sums, totals / (weights + EPSILON), strict=True)) | {"soft_f1": 1 - soft_f1}


def _compute_log_probabilities(logits: Tensor) -> Tensor:
    return logits.float().mT.contiguous().log_softmax(1)


def _sum_weighted(values: Tensor, weights: Tensor) -> _WeightedSum:
    return _WeightedSum((values * weights).sum(), weights.sum())


def _sum_over_processes(local_values: Tensor) -> Tensor:
    if not distributed.is_initialized():
        return local_values
    total = local_values.detach().clone()
    distributed.all_reduce(total)
    # DDP averages gradients over the processes, so the local gradient is scaled by their count.
    return total + distributed.get_world_size() * (local_values - local_values.detach())
