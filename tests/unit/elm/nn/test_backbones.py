import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from fusion_core.elm.kgf.backbones import BUILTIN_BACKBONE_NAMES, create_backbone
from fusion_core.elm.kgf.conformance import check_backbone
from fusion_core.elm.kgf.migration import FORMAT_1_BACKBONE_PARAMS, migrate_tensor_key
from fusion_core.elm.nn.backbones import BUILTIN_BACKBONES
from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.backbones.timefilter import compute_top_p_mask
from fusion_core.elm.nn.backbones.timesnet import find_dominant_periods
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import SampleHead
from fusion_core.elm.nn.losses import KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.random_inputs import create_random_features, create_random_knowledge
from fusion_core.errors import UsageError

CONFIG = NetworkConfig(24, 3, 4, width=32, patch_length=8, dropout=0)
FORMAT_1_PATH = Path(__file__).parents[3] / "fixtures" / "format1_backbones.json"
each_backbone = pytest.mark.parametrize("name", BUILTIN_BACKBONES)


class PointwiseBackbone(Backbone):
    def __init__(self, config, defect=None):
        super().__init__(config, patch_length=1)
        self.defect = defect
        self.embedding = torch.nn.Linear(config.channel_count, self.width)
        self.head = SampleHead(config, self.width)
        self.unsaved_gain = 1 + torch.rand(()).item() if defect == "unsaved_state" else 1
        if defect == "unused_parameter":
            self.unused = torch.nn.Linear(1, 1)

    def forward(self, signals):
        if self.defect == "batch_statistics":
            signals = signals - signals.mean(0)
        if self.defect == "value_branch" and signals.sum() > 1e9:
            signals = -signals
        if self.defect == "short_output":
            signals = signals[:, 1:]
        return BackboneOutput(self.embedding(self.unsaved_gain * signals)[:, None])


class CapturableBackbone(PointwiseBackbone):
    is_capturable = True


def test_registry_names_are_the_builtin_backbones():
    assert tuple(BUILTIN_BACKBONES) == BUILTIN_BACKBONE_NAMES


@each_backbone
def test_builtin_backbone_passes_conformance_check(name):
    assert check_backbone(BUILTIN_BACKBONES[name]) is None


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("batch_statistics", "rest of the batch"),
        ("unused_parameter", "no gradient"),
        ("unsaved_state", "state_dict"),
        ("value_branch", "is_capturable"),
        ("short_output", "shape"),
    ],
)
def test_conformance_check_detects_defect(defect, message):
    with pytest.raises(AssertionError, match=message):
        check_backbone(CapturableBackbone, defect=defect)


@each_backbone
def test_format_1_weights_give_the_same_logits(name):
    expected = json.loads(FORMAT_1_PATH.read_text())[name]
    torch.manual_seed(0)
    knowledge = create_random_knowledge()
    inputs = (torch.randn(2, 20, 3), create_random_features(2, 20))
    config = NetworkConfig(20, 3, 4, width=32, patch_length=8, standardize_windows=True)
    backbone = create_backbone(name, config, FORMAT_1_BACKBONE_PARAMS.get(name, {}))
    network = Network(config, backbone, knowledge).eval()
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    weights = {}
    for stored_key in expected["keys"].split():
        key = migrate_tensor_key(stored_key)
        rng = np.random.default_rng(zlib.crc32(stored_key.encode()))
        weights[key] = torch.tensor(rng.normal(0.05, 0.2, shapes[key])).float()
    network.load_state_dict(weights)
    actual = network(*inputs).logits[1, ::9].flatten().tolist()
    assert actual == pytest.approx(expected["logits"], abs=2e-4, rel=1e-4)


@pytest.mark.parametrize(
    ("model_params", "message"),
    [
        ({"layer_cont": 1}, "Did you mean layer_count"),
        ({"head_count": 7}, "cannot run with model_params"),
        ({"layer_count": "two"}, "cannot run with model_params"),
    ],
)
def test_invalid_model_params_are_refused(model_params, message):
    with pytest.raises(UsageError, match=message):
        create_backbone("timer", CONFIG, model_params)


@pytest.mark.slow
@each_backbone
def test_guided_backbone_learns_time_and_channel_of_a_step(name):
    def create_batch(size):
        channels = torch.randint(3, (size, 1))
        is_after_step = torch.arange(24) >= torch.randint(4, 20, (size, 1))
        steps = 2 * is_after_step[..., None] * (channels[..., None] == torch.arange(3))
        inputs = (steps + 0.1 * torch.randn(size, 24, 3), create_random_features(size, 24))
        return inputs, is_after_step * (channels + 1)

    torch.manual_seed(0)
    network = Network(CONFIG, create_backbone(name, CONFIG, {}), create_random_knowledge())
    loss = KgfLoss(torch.ones(4), torch.zeros(4))
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(100):
        inputs, labels = create_batch(16)
        optimizer.zero_grad()
        loss(network(*inputs), labels).backward()
        optimizer.step()
    inputs, labels = create_batch(64)
    assert (network.eval()(*inputs).logits.argmax(-1) == labels).float().mean() > 0.9


def find_affected_tokens(name, sample_index, channel_index):
    """Return a (group, token) mask of the tokens that depend on one input value."""
    backbone = create_backbone(name, CONFIG, {}).eval()
    signals = torch.randn(1, 24, 3)
    perturbed = signals.clone()
    perturbed[0, sample_index, channel_index] += 1
    return (backbone(signals).tokens - backbone(perturbed).tokens).abs().amax(-1)[0] > 1e-6


@pytest.mark.parametrize(
    ("name", "same_channel", "other_channel"),
    [
        ("timer", [0, 1, 1], [0, 0, 0]),
        ("timer_xl", [0, 1, 1], [0, 1, 1]),
        ("patchtst", [1, 1, 1], [0, 0, 0]),
        ("timexer", [1, 1, 1, 1], [1, 1, 1, 1]),
        ("dlinear", [1], [0]),
        ("itransformer", [1], [1]),
        ("softs", [1], [1]),
    ],
)
def test_receptive_field_matches_the_architecture(name, same_channel, other_channel):
    actual = find_affected_tokens(name, sample_index=12, channel_index=0).int().tolist()
    assert actual == [same_channel, other_channel, other_channel]


def test_compact_tokens_are_causal():
    affected = find_affected_tokens("compact", sample_index=12, channel_index=0)
    assert affected[0].nonzero().min() == 12


def test_crosslinear_has_the_original_head_and_initial_blends():
    backbone = create_backbone("crosslinear", CONFIG, {})
    layer_names = [type(layer).__name__ for layer in backbone.head.time_projection]
    assert layer_names == ["Linear", "LayerNorm", "ReLU", "Linear"]
    assert (1 - backbone.blend_weights).tolist() == [1, 0.5]


def test_timesnet_has_the_original_period_and_kernel_counts():
    block = create_backbone("timesnet", CONFIG, {}).blocks[0]
    assert block.period_count == 5
    assert [kernel.shape[-1] for kernel in block.convolution[0].kernels] == [1, 3, 5, 7, 9, 11]


def test_top_p_mask_is_the_smallest_set_above_one_half():
    probabilities = torch.tensor([[0.2, 0.7, 0.1], [0.4, 0.25, 0.35]])
    assert compute_top_p_mask(probabilities).int().tolist() == [[0, 1, 0], [1, 0, 1]]


def test_timesnet_selects_periods_per_window():
    waves = torch.sin(2 * torch.pi * torch.arange(60) / torch.tensor([[10], [20]]))
    periods, _ = find_dominant_periods(waves[..., None], 3)
    assert periods[:, 0].tolist() == [10, 20]
