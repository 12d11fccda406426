"""A disruption model's ONNX graph, and the documentation of its input and output."""

import numpy as np

from fusion_core.disruption.classifiers.registry import BuiltinClassifier
from fusion_core.disruption.features import FeatureExtractor
from fusion_core.disruption.model import DisruptionModel
from fusion_core.disruption.onnx_graph import convert_scorer
from fusion_core.errors import UsageError
from fusion_core.models.base import OnnxExport

_EXPONENTIAL_FEATURES = """\
For a channel's n-th non-missing value x and each time constant M of {steps} steps, with m and v \
starting at 0:

    r = max(1 / M, 1 / n);  d = x - m;  m += r * d;  v = (1 - r) * (v + r * d * d)

Its features are x; then x - m and sqrt(v) for each M; then each m minus the next one."""
_RECTANGULAR_FEATURES = """\
A channel's features are its value x; then, for each W of {steps}, x minus the mean of its latest \
W non-missing values, and their population standard deviation."""


def export_onnx(model: DisruptionModel) -> OnnxExport:
    classifier = model.predictor.classifier
    if not isinstance(classifier, BuiltinClassifier):
        raise UsageError(f"the plugin classifier {model.metadata.study.model} has no ONNX form")
    design = model.predictor.design
    input_width = len(design.lags) * len(design.extractor.feature_names)
    return OnnxExport(
        convert_scorer(classifier.scorer, input_width), _describe_graph(model, input_width)
    )


def _describe_graph(model: DisruptionModel, input_width: int) -> str:
    config = model.metadata.study
    rule = model.metadata.alarm
    design = model.predictor.design
    extractor = design.extractor
    is_exponential = extractor.window_shape == "exponential"
    features = _EXPONENTIAL_FEATURES if is_exponential else _RECTANGULAR_FEATURES
    content = "The features of one grid row"
    if len(design.lags) > 1:
        offsets = [design.period * lag for lag in design.lags]
        content = f"The features of the rows {offsets} steps back, or of the first row"
    staggering = ""
    if design.period > 1:
        staggering = (
            f" The C predictor and Python evaluate each tree once in {design.period} rows. "
            f"The mean of this graph's latest {design.period} scores approximates that."
        )
    return f"""\
| Name | Type and shape | Content |
|---|---|---|
| `features` (input) | float32 (batch, {input_width}) | {content}. NaN is missing. |
| `score` (output) | float32 (batch, 1) | Before smoothing, clipping and calibration |

Only rows with a current of at least {config.min_current_a:g} A are scored\
{", at the flat-top" if config.flat_top else ""}. The channels are, in order, \
{", ".join(f"`{name}`" for name in extractor.channels)}.{_describe_physics(extractor)}

{features.format(steps=list(extractor.window_steps))} A missing x gives NaN for all of them, and \
changes no state. `model.predictor.design.extract_rows(rows, positions)` gives reference values.

Smooth the score by `s += (score - s) / {design.smoothing_steps:.9g}`, starting at the first, and \
clip s to [0, 1].{staggering} A counter rises at {rule.high:.9g} or more and clears below \
{rule.low:.9g}. The alarm is raised when it exceeds {rule.hold}.
"""


def _describe_physics(extractor: FeatureExtractor) -> str:
    sentences = []
    for name, first, second, factor in extractor.physics:
        if np.isnan(factor):
            sentences.append(f" `{name}` is {first} - {second}.")
        elif (steps := extractor.denominator_steps) > 1:
            sentences.append(
                f" `{name}` is {factor:.9g} * {first} / (the exponential mean of {second} over "
                f"{steps:g} steps), and NaN while that mean is within its noise of 0."
            )
        else:
            sentences.append(f" `{name}` is {factor:.9g} * {first} / {second}.")
    return "".join(sentences)
