"""The assignment of signals to evidence roles."""

from collections.abc import Collection

from fusion_core.elm.config import ElmDatasetConfig


def map_roles_to_signals(config: ElmDatasetConfig, signal_names: Collection[str]) -> dict[str, str]:
    """Return the signal of each role that has one. `config.roles` overrides the definitions."""
    default_signals = {
        role: available_names[0]
        for role, names in config.definitions.roles.items()
        if (available_names := [name for name in names if name in signal_names])
    }
    return default_signals | config.roles
