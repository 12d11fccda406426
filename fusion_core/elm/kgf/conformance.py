"""The checks that every backbone passes, built-in or not."""

from typing import Any

import torch
from safetensors.torch import load, save

from fusion_core.elm.nn.backbones.base import Backbone
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.losses import KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.random_inputs import create_random_features, create_random_knowledge

_CLASS_COUNT = 4
# (window_length, channel_count). The first is used for the checks beyond the output shape.
_INPUT_SHAPES = ((24, 3), (2, 1), (7, 2), (100, 18))


def check_backbone(backbone_type: type[Backbone], **model_params: Any) -> None:
    """Raise `AssertionError` if the backbone breaks its contract, plain or guided."""
    with torch.random.fork_rng(devices=[]):
        for guided in (False, True):
            networks = [
                _create_network(backbone_type, model_params, guided, *shape)
                for shape in _INPUT_SHAPES
            ]
            for network in networks:
                _check_output_shape(network)
            _check_batch_independence(networks[0])
            _check_gradients(networks[0])
            fresh = _create_network(backbone_type, model_params, guided, *_INPUT_SHAPES[0], seed=1)
            _check_saved_weights(networks[0], fresh)
            if backbone_type.is_capturable:
                _check_static_control_flow(fresh)


def _create_network(
    backbone_type: type[Backbone],
    model_params: dict[str, Any],
    guided: bool,
    window_length: int,
    channel_count: int,
    seed: int = 0,
) -> Network:
    torch.manual_seed(0)
    knowledge = create_random_knowledge(_CLASS_COUNT) if guided else None
    config = NetworkConfig(
        window_length,
        channel_count,
        _CLASS_COUNT,
        width=32,
        patch_length=8,
        standardize_windows=window_length > 10,
    )
    torch.manual_seed(seed)
    network = Network(config, backbone_type(config, **model_params), knowledge)
    # Parameters that start at 0 would hide the modules that they scale.
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return network.eval()


def _create_inputs(network: Network, window_count: int) -> tuple[torch.Tensor, Any]:
    window_length = network.config.window_length
    signals = torch.randn(window_count, window_length, network.config.channel_count)
    return signals, create_random_features(window_count, window_length)


def _assert_condition(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_output_shape(network: Network) -> None:
    logits = network(*_create_inputs(network, 3)).logits
    expected_shape = (3, network.config.window_length, _CLASS_COUNT)
    _assert_condition(
        logits.shape == expected_shape,
        f"logits have shape {tuple(logits.shape)}, expected {expected_shape}",
    )
    _assert_condition(logits.isfinite().all(), f"logits are not finite for {network.config}")


def _check_batch_independence(network: Network) -> None:
    signals, features = _create_inputs(network, 6)
    single = network(signals[2:3], features._make(feature[2:3] for feature in features)).logits
    _assert_condition(
        torch.allclose(single[0], network(signals, features).logits[2], atol=1e-4, rtol=1e-4),
        "in eval mode, a window's logits are random or depend on the rest of the batch",
    )


def _check_gradients(network: Network) -> None:
    output = network.train()(*_create_inputs(network, 8))
    labels = torch.randint(-1, _CLASS_COUNT, output.logits.shape[:2])
    KgfLoss(torch.ones(_CLASS_COUNT), torch.eye(_CLASS_COUNT)[-1])(output, labels).backward()
    network.eval()
    unused = [
        name
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and (parameter.grad is None or not parameter.grad.any())
    ]
    _assert_condition(not unused, f"these parameters get no gradient, which DDP rejects: {unused}")


def _check_saved_weights(network: Network, fresh_network: Network) -> None:
    inputs = _create_inputs(network, 2)
    fresh_network.load_state_dict(load(save(network.state_dict())))
    _assert_condition(
        torch.equal(network(*inputs).logits, fresh_network(*inputs).logits),
        "a network with the saved state_dict gives other logits: some state is not in it",
    )


def _check_static_control_flow(network: Network) -> None:
    """Meta tensors have no values, so reading one raises, as it does during a graph capture."""
    signals, _ = _create_inputs(network, 2)
    try:
        network.backbone.train().to("meta")(signals.to("meta"))
    except (RuntimeError, NotImplementedError) as error:
        raise AssertionError(f"is_capturable is True, but forward reads values: {error}") from error
