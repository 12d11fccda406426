"""States sample by sample, each from the window that ends at its row."""

from collections.abc import Callable

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.kgf.preprocessing import RowPreprocessor
from fusion_core.elm.knowledge.knowledge_base import UNKNOWN_SHOT
from fusion_core.elm.prediction import ElmPrediction
from fusion_core.models.base import Model
from fusion_core.models.streaming import RowStream


class KgfStream(RowStream[ElmPrediction]):
    def __init__(
        self,
        model: Model,
        predict_windows: Callable[[FloatArray, IntArray], FloatArray],
        shot_number: int | None = None,
    ) -> None:
        super().__init__(model)
        config = model.metadata.study
        assert isinstance(config, ElmTrainingConfig)
        self._classes = model.metadata.data_schema.classes
        self._preprocessor = RowPreprocessor(config, model.metadata.data_schema.table_schema)
        self._predict_windows = predict_windows
        self._shot_numbers = np.full(1, UNKNOWN_SHOT if shot_number is None else shot_number)
        self._window = np.empty((config.window, self._preprocessor.column_count - 1), np.float32)
        self._is_first_row = True
        # An empty block loads the kernels before the first sample arrives.
        self._consume_samples(self._time[:0], self._values[:0])

    def _resample_samples(self, times_s: FloatArray, samples: FloatArray) -> FloatArray:
        return self._preprocessor.push(times_s, samples)

    def _predict_row(self, time_s: float, row: FloatArray) -> ElmPrediction:
        self._window[:-1] = row[:-1] if self._is_first_row else self._window[1:]
        self._window[-1] = row[:-1]
        self._is_first_row = False
        outputs = self._predict_windows(self._window[None], self._shot_numbers)
        probabilities = outputs[0, -1]
        state = self._classes[probabilities.argmax()]
        return ElmPrediction(time_s, state, probabilities.tolist())
