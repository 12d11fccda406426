from dataclasses import replace
from typing import get_args

import pytest
import torch
from torch_geometric.nn import RGCNConv

from fusion_core.elm.config import Ablation
from fusion_core.elm.nn.backbones import BUILTIN_BACKBONES
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.decision_fusion import detect_minority_suppression
from fusion_core.elm.nn.losses import TERM_WEIGHTS, KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.pathways import WeightedRGCN, compute_adjacency
from fusion_core.elm.nn.random_inputs import create_random_features, create_random_knowledge

torch.manual_seed(0)
CONFIG = NetworkConfig(24, 3, 4, width=32, patch_length=8)
KNOWLEDGE = create_random_knowledge()
SIGNALS = torch.randn(16, 24, 3)
FEATURES = create_random_features(16, 24)
OTHER_FEATURES = create_random_features(16, 24)
LOSS = KgfLoss(torch.ones(4), KNOWLEDGE.rare_class_mask)


def create_network(*ablations, knowledge=KNOWLEDGE, backbone="compact"):
    torch.manual_seed(0)
    config = replace(CONFIG, ablations=ablations)
    network = Network(config, BUILTIN_BACKBONES[backbone](config), knowledge).eval()
    for fusion in network.feature_fusions.values():
        fusion.scale.data.fill_(1)
    return network


@pytest.mark.parametrize("name", BUILTIN_BACKBONES)
def test_guided_network_with_closed_gates_equals_plain(name):
    guided = create_network(backbone=name)
    expected = Network(CONFIG, guided.backbone)(SIGNALS).logits
    assert not torch.allclose(guided(SIGNALS, FEATURES).logits, expected)
    guided.knowledge_fusion.gates_enabled.zero_()
    torch.testing.assert_close(guided(SIGNALS, FEATURES).logits, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("ablation", "field_names"),
    [
        ("evidence", ("evidence", "mean_evidence")),
        ("prototypes", ("prototype_activations",)),
        ("retrieval", ("case_indices", "case_similarities")),
    ],
)
def test_ablated_input_has_no_effect(ablation, field_names):
    changed = FEATURES._replace(**{name: getattr(OTHER_FEATURES, name) for name in field_names})
    for network, expect_equal in ((create_network(), False), (create_network(ablation), True)):
        logits = network(SIGNALS, FEATURES).logits
        assert torch.equal(logits, network(SIGNALS, changed).logits) == expect_equal


@pytest.mark.parametrize(("ablations", "expect_equal"), [((), False), (("graph",), True)])
def test_edges_have_no_effect_without_the_graph(ablations, expect_equal):
    reversed_graph = replace(KNOWLEDGE, edge_index=KNOWLEDGE.edge_index.flip(0))
    original = create_network(*ablations)(SIGNALS, FEATURES).logits
    changed = create_network(*ablations, knowledge=reversed_graph)(SIGNALS, FEATURES).logits
    assert torch.equal(original, changed) == expect_equal


@pytest.mark.parametrize("ablation", [None, "feature_fusion", "decision_fusion", "reliability"])
def test_module_ablation_removes_only_its_effect(ablation):
    output = create_network(ablation)(SIGNALS, FEATURES)
    unbiased_logits = output.logits - output.fusion.class_bias[:, None]
    has_effect = {
        "feature_fusion": not torch.allclose(unbiased_logits, output.base_logits, atol=1e-5),
        "decision_fusion": bool(output.fusion.class_bias.any()),
        "reliability": bool((output.fusion.reliability < 1).any()),
    }
    assert has_effect == {name: name != ablation for name in has_effect}


@pytest.mark.parametrize("ablation", get_args(Ablation))
def test_ablation_leaves_no_unused_parameter(ablation):
    network = create_network(ablation).train()
    LOSS(network(SIGNALS, FEATURES), torch.randint(4, (16, 24))).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize(
    ("base", "knowledge", "expected"),
    [(0.6, 0.1, True), (0.6, 0.55, False), (0.15, 0.0, False), (0.3, 0.9, False)],
)
def test_minority_suppression_requires_support_and_decrease(base, knowledge, expected):
    distributions = (torch.tensor([[1 - p, p]]) for p in (base, knowledge))
    assert detect_minority_suppression(*distributions, torch.tensor([0.0, 1.0])).item() == expected


def test_minority_guard_attenuates_the_bounded_bias():
    rare_logits = torch.tensor([0.0, 0, 0, 4]).expand(16, 24, 4)
    guarded = create_network().knowledge_fusion(rare_logits, FEATURES)
    no_rare_classes = replace(KNOWLEDGE, rare_class_mask=torch.zeros(4))
    unguarded = create_network(knowledge=no_rare_classes).knowledge_fusion(rare_logits, FEATURES)
    assert guarded.is_guarded.all()
    assert (unguarded.class_bias[:, 3] < 0).all()
    assert unguarded.class_bias.abs().max() <= CONFIG.decision_scale
    torch.testing.assert_close(guarded.class_bias, unguarded.class_bias / 4)


def test_gates_increase_with_uncertainty():
    fusion = create_network().knowledge_fusion
    uniform_logits = torch.zeros(16, 24, 4)
    confident_logits = uniform_logits + 9 * torch.eye(4)[0]
    assert (fusion(uniform_logits, FEATURES).gates > fusion(confident_logits, FEATURES).gates).all()


def test_logits_are_unchanged_without_evidence_and_cases():
    empty_features = FEATURES._replace(
        coverage=torch.zeros_like(FEATURES.coverage),
        case_indices=torch.full_like(FEATURES.case_indices, -1),
        case_similarities=torch.zeros_like(FEATURES.case_similarities),
    )
    output = create_network()(SIGNALS, empty_features)
    torch.testing.assert_close(output.logits, output.base_logits)


def test_dense_graph_layer_equals_rgcn_conv():
    knowledge = replace(KNOWLEDGE, edge_weight=torch.ones_like(KNOWLEDGE.edge_weight))
    dense = WeightedRGCN(8, 8, 10)
    reference = RGCNConv(8, 8, 10)
    reference.load_state_dict(dense.state_dict())
    nodes = torch.randn(2, 30, 8)
    expected = [reference(graph, knowledge.edge_index, knowledge.edge_type) for graph in nodes]
    actual = dense(nodes, compute_adjacency(knowledge, 30))
    torch.testing.assert_close(actual, torch.stack(expected))


def test_all_loss_terms_ignore_unlabeled_windows():
    network = create_network(backbone="timefilter")
    labels = torch.randint(4, (16, 24))
    labels[8:] = -1
    output = network(SIGNALS, FEATURES)
    terms = LOSS.compute_terms(output, labels)
    labeled_features = FEATURES._make(feature[:8] for feature in FEATURES)
    expected = LOSS.compute_terms(network(SIGNALS[:8], labeled_features), labels[:8])
    torch.testing.assert_close(terms, expected)
    expected_loss = sum(weight * terms[name] for name, weight in TERM_WEIGHTS.items())
    torch.testing.assert_close(LOSS(output, labels), expected_loss)


def test_cross_entropy_equals_the_torch_function():
    output = create_network()(SIGNALS, FEATURES)
    labels = torch.randint(-1, 4, (16, 24))
    weights = torch.rand(4)
    expected = torch.nn.functional.cross_entropy(output.logits.mT, labels, weights, ignore_index=-1)
    terms = KgfLoss(weights, KNOWLEDGE.rare_class_mask).compute_terms(output, labels)
    torch.testing.assert_close(terms["cross_entropy"], expected)
