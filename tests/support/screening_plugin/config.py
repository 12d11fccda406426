from fusion_core.config.base import Name
from fusion_core.config.study import PromotionConfig, ResamplingConfig, SelectionConfig


class ScreeningTrainingConfig(ResamplingConfig):
    signal: Name


class ScreeningPromotionConfig(PromotionConfig):
    metric: str = "balanced_accuracy"


class ScreeningStudyConfig(SelectionConfig, ScreeningTrainingConfig):
    promotion: ScreeningPromotionConfig = ScreeningPromotionConfig()
