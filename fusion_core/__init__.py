"""Machine learning on tokamak discharges: shots, splits, disruption and ELM models."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_core.kernel_cache import remove_stale_kernel_caches

if TYPE_CHECKING:
    from fusion_core.serving.loading import load_model

__all__ = ["load_model"]

remove_stale_kernel_caches(Path(__file__).parent)


def __getattr__(name: str) -> Any:
    # Deferred, so that importing a submodule does not import both tasks.
    if name == "load_model":
        from fusion_core.serving.loading import load_model

        return load_model
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
