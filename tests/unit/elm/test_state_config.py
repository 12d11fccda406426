import pytest
from pydantic import ValidationError

from fusion_core.elm.config import KGF_KEYS, ElmDatasetConfig, ElmStudyConfig, ElmTrainingConfig


@pytest.mark.parametrize("key", KGF_KEYS)
def test_kgf_key_selects_kgf_model_in_every_stage(key):
    config = ElmStudyConfig(device="d", **{key: ElmStudyConfig.model_fields[key].default})
    assert ElmDatasetConfig.from_subclass(config).model == "kgf"


def test_default_model_survives_serialization():
    config = ElmTrainingConfig.from_subclass(ElmStudyConfig(device="d", seed=3, accelerator="cpu"))
    assert ElmTrainingConfig.model_validate_json(config.model_dump_json()).model == "ensemble"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "ensemble", "backbone": "timer"}, "backbone is a setting of model: kgf"),
        ({"model_params": {"tree_round": 5}}, "tree_rounds"),
        ({"model_params": {"pathways": ["physics"]}}, "must include trees or network"),
        ({"devices": 8, "model_params": {"sequences_per_step": 4}}, "sequences_per_step=4"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(ValidationError, match=message):
        ElmStudyConfig(device="d", **settings)
