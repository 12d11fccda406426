"""The registry of backbones. Importing it does not import torch."""

from collections.abc import Mapping
from inspect import signature
from typing import TYPE_CHECKING, Any

from fusion_core.errors import UsageError, format_suggestion
from fusion_core.plugins import Registry

if TYPE_CHECKING:
    from fusion_core.elm.nn.backbones.base import Backbone
    from fusion_core.elm.nn.config import NetworkConfig

BUILTIN_BACKBONE_NAMES = (
    "compact",
    "crosslinear",
    "timexer",
    "timer_xl",
    "timefilter",
    "timer",
    "patchtst",
    "itransformer",
    "dlinear",
    "timesnet",
    "timemixer",
    "softs",
)
# A built-in's entry is None, which `get_backbone_type` resolves when torch is needed.
BACKBONES = Registry["type[Backbone] | None"]("backbones", dict.fromkeys(BUILTIN_BACKBONE_NAMES))


def get_backbone_type(name: str) -> type[Backbone]:
    from fusion_core.elm.nn.backbones import BUILTIN_BACKBONES
    from fusion_core.elm.nn.backbones.base import Backbone

    backbone_type = BACKBONES.get_entry(name) or BUILTIN_BACKBONES[name]
    if not (isinstance(backbone_type, type) and issubclass(backbone_type, Backbone)):
        raise UsageError(f"backbone {name} is not a subclass of {Backbone.__module__}.Backbone.")
    return backbone_type


def create_backbone(name: str, config: NetworkConfig, model_params: Mapping[str, Any]) -> Backbone:
    """Construct a backbone, or raise `UsageError` if it cannot run with `model_params`."""
    import torch

    backbone_type: Any = get_backbone_type(name)
    _, *parameters = signature(backbone_type).parameters.values()
    parameter_names = [parameter.name for parameter in parameters]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for key in sorted(model_params.keys() - parameter_names):
            raise UsageError(
                f"model_params.{key} is not a parameter of backbone {name}. "
                f"{format_suggestion(key, parameter_names)}"
            )
    try:
        backbone = backbone_type(config, **model_params)
        if model_params:
            with torch.no_grad():
                backbone.eval()(torch.zeros(2, config.window_length, config.channel_count))
    except (TypeError, ValueError, RuntimeError, ArithmeticError) as error:
        raise UsageError(
            f"backbone {name} cannot run with model_params={dict(model_params)}: {error}"
        ) from error
    return backbone.train()
