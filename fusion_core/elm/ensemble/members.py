"""The fitted arrays of the ensemble's members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from fusion_core.arrays import Array
from fusion_core.elm.ensemble.network import EncoderWeights, MergerWeights
from fusion_core.elm.ensemble.trees import Forest


@dataclass(frozen=True)
class Members:
    """Every array's first axis is the member."""

    causal_forest: Forest
    offline_forest: Forest
    past_encoder: EncoderWeights
    future_encoder: EncoderWeights
    merger: MergerWeights

    def select_members(self, indices: Sequence[int]) -> Self:
        arrays = {name: array[list(indices)] for name, array in self.to_arrays().items()}
        return self.from_arrays(arrays)

    def to_arrays(self) -> dict[str, Array]:
        return {
            name: array
            for field in fields(self)
            for name, array in flatten_arrays(field.name, getattr(self, field.name)).items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(*(restore_arrays(field.type, field.name, arrays) for field in fields(cls)))


def flatten_arrays(prefix: str, group: Any) -> dict[str, Array]:
    """Return the arrays of the NamedTuple `group` under the keys `<prefix>.<field>`."""
    return {f"{prefix}.{name}": array for name, array in group._asdict().items()}


def restore_arrays(group_type: Any, prefix: str, arrays: Mapping[str, Array]) -> Any:
    """Invert `flatten_arrays`. The copies are writable, as are those that training returns."""
    return group_type(*(np.array(arrays[f"{prefix}.{name}"]) for name in group_type._fields))


def stack_arrays(groups: Sequence[Sequence[Array]]) -> list[Array]:
    """Give each member's arrays a leading member axis."""
    return [np.ascontiguousarray(np.stack(arrays)) for arrays in zip(*groups, strict=True)]
