"""The settings that `fusion tune` varies in a disruption study."""

from typing import TYPE_CHECKING, Any

from fusion_core.disruption.classifiers.registry import AUTO, CLASSIFIERS
from fusion_core.disruption.config import DisruptionTrainingConfig

if TYPE_CHECKING:
    from optuna import Trial

_REPTREE_MODELS = ("reptree", "c45", "stacking", "wide_stack")


def suggest_settings(trial: Trial, config: DisruptionTrainingConfig) -> dict[str, Any]:
    """`horizon_ms`, the warning times and the budget define the problem, so they stay fixed.

    A plugin classifier adds its own space with a static method `suggest_params(trial)`.
    """
    history_factor = trial.suggest_float("history_factor", 0.25, 4, log=True)
    smoothing_factor = trial.suggest_float("smoothing_factor", 0.25, 4, log=True)
    settings: dict[str, Any] = {
        "history_ms": [_convert_to_ms(history_factor * window_s) for window_s in config.history_s],
        "smooth_ms": _convert_to_ms(smoothing_factor * max(config.smooth_s, config.dt_s)),
    }
    if config.target == "horizon":
        early_factor = trial.suggest_float("early_horizon_factor", 2, 15, log=True)
        settings["early_horizon_ms"] = _convert_to_ms(early_factor * config.horizon_s)
    if parameters := _suggest_model_params(trial, config.model):
        settings["model_params"] = parameters
    return settings


def _suggest_model_params(trial: Trial, model: str) -> dict[str, Any]:
    if model in (AUTO, "lightgbm"):
        return {
            "num_leaves": trial.suggest_int("num_leaves", 7, 63, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 0.04, 0.16, step=0.02),
            "colsample_bytree": trial.suggest_categorical("colsample_bytree", [0.15, 0.3, 0.6]),
            "min_child_samples": trial.suggest_int("min_child_samples", 5, 200, log=True),
        }
    if model in _REPTREE_MODELS:
        return {"min_leaf": trial.suggest_int("min_leaf", 2, 200, log=True)}
    if model in ("cart", "random_forest", "gradient_boosting"):
        return {"min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 200, log=True)}
    suggest_params = getattr(CLASSIFIERS.get_entry(model), "suggest_params", None)
    return suggest_params(trial) if suggest_params else {}


def _convert_to_ms(duration_s: float) -> float:
    return float(f"{1e3 * duration_s:.3g}")
