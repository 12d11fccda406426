"""Baseline classifiers of single grid rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fusion_core.arrays import FloatArray
from fusion_core.elm.labels import get_labels
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.shots.store import DataSchema

MAJORITY_BASELINE = "commonest class"
_MAX_ROW_COUNT = 50_000


class Baseline(NamedTuple):
    create_estimator: Callable[[int], Any]  # from a seed
    uses_evidence: bool = False


def _create_lightgbm(seed: int) -> Any:
    return LGBMClassifier(
        class_weight="balanced",
        random_state=seed,
        deterministic=True,
        force_col_wise=True,
        verbose=-1,
        n_jobs=0,
    )


BASELINES = {
    MAJORITY_BASELINE: Baseline(lambda seed: DummyClassifier()),
    "logistic": Baseline(lambda seed: LogisticRegression(class_weight="balanced", max_iter=2000)),
    "15 neighbours": Baseline(lambda seed: KNeighborsClassifier(15)),
    "tree": Baseline(lambda seed: DecisionTreeClassifier(min_samples_leaf=20, random_state=seed)),
    "lightgbm": Baseline(_create_lightgbm),
    "lightgbm with evidence": Baseline(_create_lightgbm, uses_evidence=True),
}


def fit_baseline(
    name: str, shots: Sequence[ResampledShot], data_schema: DataSchema, seed: int
) -> Callable[[ResampledShot], FloatArray]:
    """Return a function from a shot to its class probabilities."""
    baseline = BASELINES[name]
    columns = slice(-1 if baseline.uses_evidence else len(data_schema.table_schema.signals))
    stride = -(-sum(len(shot.values) for shot in shots) // _MAX_ROW_COUNT)
    labels = np.concatenate([get_labels(shot)[::stride] for shot in shots])
    # float64, because the square of a density overflows float32.
    rows = np.concatenate([shot.values[::stride, columns] for shot in shots], dtype=float)
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    pipeline = make_pipeline(imputer, StandardScaler(), baseline.create_estimator(seed))
    pipeline.fit(rows[labels >= 0], labels[labels >= 0])

    def predict_probabilities(shot: ResampledShot) -> FloatArray:
        probabilities = np.zeros((len(shot.values), len(data_schema.classes)))
        inputs = shot.values[:, columns].astype(float)
        probabilities[:, pipeline.classes_] = pipeline.predict_proba(inputs)
        return probabilities

    return predict_probabilities
