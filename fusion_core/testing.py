"""Conformance checks for plugins. The built-in implementations pass the same ones."""

from fusion_core.disruption.conformance import check_classifier
from fusion_core.elm.kgf.conformance import check_backbone
from fusion_core.features.conformance import check_feature
from fusion_core.models.conformance import check_model
from fusion_core.readers.conformance import check_reader
from fusion_core.sources.conformance import check_source

__all__ = [
    "check_backbone",
    "check_classifier",
    "check_feature",
    "check_model",
    "check_reader",
    "check_source",
]
