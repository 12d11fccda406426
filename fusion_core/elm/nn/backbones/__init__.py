"""The built-in backbones, by the value of the study key `backbone`."""

from fusion_core.elm.nn.backbones.base import Backbone
from fusion_core.elm.nn.backbones.compact import Compact
from fusion_core.elm.nn.backbones.crosslinear import CrossLinear
from fusion_core.elm.nn.backbones.dlinear import DLinear
from fusion_core.elm.nn.backbones.itransformer import ITransformer
from fusion_core.elm.nn.backbones.patchtst import PatchTST
from fusion_core.elm.nn.backbones.softs import Softs
from fusion_core.elm.nn.backbones.timefilter import TimeFilter
from fusion_core.elm.nn.backbones.timemixer import TimeMixer
from fusion_core.elm.nn.backbones.timer import Timer
from fusion_core.elm.nn.backbones.timer_xl import TimerXL
from fusion_core.elm.nn.backbones.timesnet import TimesNet
from fusion_core.elm.nn.backbones.timexer import TimeXer

BUILTIN_BACKBONES: dict[str, type[Backbone]] = {
    "compact": Compact,
    "crosslinear": CrossLinear,
    "timexer": TimeXer,
    "timer_xl": TimerXL,
    "timefilter": TimeFilter,
    "timer": Timer,
    "patchtst": PatchTST,
    "itransformer": ITransformer,
    "dlinear": DLinear,
    "timesnet": TimesNet,
    "timemixer": TimeMixer,
    "softs": Softs,
}
