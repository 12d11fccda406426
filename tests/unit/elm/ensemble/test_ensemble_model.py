from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fusion_core.codegen.program import translate_program
from fusion_core.elm import reference
from fusion_core.elm.ensemble.preprocessing import remove_detail_columns
from fusion_core.elm.kgf.preprocessing import preprocess_shot
from fusion_core.elm.labels import get_labels
from fusion_core.errors import DataError, UsageError
from fusion_core.models.conformance import check_model
from fusion_core.serving.loading import load_model
from fusion_core.task_registry import get_task
from fusion_core.tasks.base import StageContext
from tests.support.factories import push_shot
from tests.support.states import create_ensemble_config, train_state_model


def drop_samples(shot, name, samples):
    values = shot.signals[name].copy()
    values[samples] = np.nan
    return replace(shot, signals=shot.signals | {name: values})


def assert_stream_equals_batch(model, shot, tolerance):
    expected = model.predict(shot, causal=True)
    predictions = push_shot(model.stream(shot.number), shot)
    assert [prediction.state for prediction in predictions] == expected["state"].to_list()
    actual = np.array([prediction.probabilities for prediction in predictions])
    np.testing.assert_allclose(actual, expected.select("^p_.*$"), rtol=0, atol=tolerance)


def test_model_passes_conformance_checks(model, test_shot):
    check_model(model, test_shot)


def test_stream_equals_causal_batch_exactly_across_gaps(model, test_shot):
    shot = drop_samples(drop_samples(test_shot, "wmhd", np.s_[700:1300]), "d_alpha", np.s_[::7])
    assert_stream_equals_batch(model, shot, tolerance=0)


def test_later_samples_change_only_offline_output(model, test_shot):
    signals = {name: np.r_[v[:2000], v[2000:][::-1]] for name, v in test_shot.signals.items()}
    altered = replace(test_shot, signals=signals)
    assert_frame_equal(
        model.predict(altered, causal=True, explain=True).head(500),
        model.predict(test_shot, causal=True, explain=True).head(500),
    )
    assert not model.predict(altered).head(500).equals(model.predict(test_shot).head(500))


def test_model_beats_majority_class_on_test_shot(model, test_shot):
    shot = model.resample_shot(test_shot)
    labels = get_labels(shot)
    for causal in (False, True):
        accuracy = np.mean(model.predict_probabilities(shot, causal).argmax(1) == labels)
        assert accuracy > np.bincount(labels).max() / len(labels)


def test_saved_model_predicts_identically(model, test_shot, tmp_path):
    model.save(tmp_path)
    expected = model.predict(test_shot, explain=True)
    assert_frame_equal(load_model(tmp_path).predict(test_shot, explain=True), expected)


def test_missing_signal_degrades_and_missing_d_alpha_is_refused(model, test_shot):
    table = model.predict(drop_samples(test_shot, "n_e", np.s_[:]))
    assert table["state"].null_count() == 0
    assert "degraded" in table["status"]
    with pytest.raises(DataError, match="d_alpha is missing"):
        model.predict(drop_samples(test_shot, "d_alpha", np.s_[:]))


def test_explanation_never_retrieves_own_shot(model, dataset):
    number = dataset.list_shots("train")[0]
    table = model.predict_resampled(dataset[number], explain=True)
    case_shots = set(table.select("^case._shot$").to_numpy().ravel())
    assert case_shots
    assert case_shots <= set(dataset.list_shots("train", "validation")) - {number}
    gate_sums = table.select(pl.sum_horizontal("^gate_.*$")).to_series()
    assert gate_sums.median() == pytest.approx(1, abs=1e-5)
    assert table["evidence_burst_size"].is_between(0, 1).all()
    assert table["evidence_magnetic_bursts"].is_null().all()


def test_stream_program_translates_to_c(model):
    program = model.create_stream_program()
    row_shape = (program.max_row_count, len(program.columns))
    assert translate_program(program.step, program.state, len(model.signals), row_shape, "states")


def test_knowledge_pathways_stream_like_batch(dataset, test_shot):
    pathways = ["trees", "physics", "graph", "retrieval"]
    model = train_state_model(dataset, create_ensemble_config({"pathways": pathways}))
    decoder = model.get_decoder(causal=True)
    assert decoder.pathway_weights[1] == 0
    assert decoder.pathway_weights[2:].sum() > 0
    assert_stream_equals_batch(model, test_shot, tolerance=1e-5)
    with pytest.raises(UsageError, match="physics pathway"):
        model.create_stream_program()


def test_rows_without_detail_columns_are_kgf_rows(model, test_shot, config):
    schema = model.metadata.data_schema.table_schema
    actual = remove_detail_columns(model.resample_shot(test_shot), config, schema)
    np.testing.assert_array_equal(actual.values, preprocess_shot(test_shot, config, schema).values)


def test_evaluation_scores_each_split_causally_and_offline(
    model, dataset, config, tmp_path, monkeypatch
):
    monkeypatch.setitem(reference._LIGHTGBM_PARAMS, "n_estimators", 8)
    monkeypatch.setattr(reference, "_LONG_RECORD_SAMPLE_COUNT", 1000)
    result = get_task("elm").evaluate_model(model, dataset, config, StageContext("study"))
    result.save(tmp_path)
    development = result.metrics.splits["development"]
    assert development["kappa"].shots == len(dataset.list_shots("train", "validation"))
    assert development["causal_kappa"].value > development["causal_kappa"].baseline
    assert development["kappa"].reference > 0.3
    assert result.metrics.splits["test"]["kappa"].shots == len(dataset.list_shots("test"))
    assert result.tables["pathways"].filter("used")["pathway"].to_list() == list(model.pathways)
