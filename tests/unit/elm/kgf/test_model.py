from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fusion_core.elm.kgf.training import train_kgf_model
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.labels import get_labels
from fusion_core.errors import UsageError
from fusion_core.models.onnx_session import create_onnx_session
from fusion_core.plugins import load_plugin_file
from fusion_core.serving.loading import load_model
from fusion_core.shots.shot import Shot
from fusion_core.sources.simulators.east import simulate_shot
from tests.support.factories import create_dataset, create_simulated_device, push_shot

PROBABILITY_COLUMNS = ["p_l_mode", "p_small_elm", "p_type_iii", "p_large_elm"]
PLUGIN_SOURCE = """
from torch import nn
from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.heads import SampleHead
from fusion_core.plugins import register

@register("backbones", "test_recurrent")
class Recurrent(Backbone):
    def __init__(self, config, layer_count=1):
        super().__init__(config, patch_length=1, default_width=32)
        self.gru = nn.GRU(config.channel_count, self.width, layer_count, batch_first=True)
        self.head = SampleHead(config, self.width)

    def forward(self, signals):
        return BackboneOutput(self.gru(signals)[0][:, None])
"""


def truncate_shot(shot, sample_count):
    signals = {name: values[:sample_count].copy() for name, values in shot.signals.items()}
    return Shot(shot.number, shot.time[:sample_count], signals)


def test_model_exceeds_the_majority_baseline(model, dataset):
    shots = [dataset[number] for number in dataset.list_shots("test")]
    labels = np.concatenate([get_labels(shot) for shot in shots])
    predicted = np.concatenate([model.predict_probabilities(shot).argmax(1) for shot in shots])
    baseline_accuracy = np.bincount(labels[labels >= 0]).max() / (labels >= 0).sum()
    assert (predicted == labels)[labels >= 0].mean() > baseline_accuracy + 0.05


def test_epoch_selection_reads_only_training_shots(dataset, knowledge, config):
    view = replace(dataset, read_shots=set())
    training_shots = dataset.list_shots("train")
    model = train_kgf_model("study", view, knowledge, config, training_shots)
    stopping_shots = set(model.metadata.fitted_on["epoch selection"])
    assert view.read_shots == set(training_shots)
    assert stopping_shots
    assert set(model.metadata.fitted_on["network and class weights"]) == (
        set(training_shots) - stopping_shots
    )
    assert model.metadata.epochs[0].sample_count == 8700 * len(stopping_shots)
    assert all(model.select_held_out_model(shot) for shot in dataset.list_shots("validation"))
    assert not any(model.select_held_out_model(shot) for shot in stopping_shots)


def test_saved_model_predicts_the_same_and_has_no_pickle(model, tmp_path):
    model.save(tmp_path)
    shot = simulate_shot(99, 0)
    table = load_model(tmp_path).predict(shot)
    assert_frame_equal(table, model.predict(shot), check_exact=True)
    assert table.columns == ["time", "state", *PROBABILITY_COLUMNS, "status"]
    np.testing.assert_allclose(table[PROBABILITY_COLUMNS].sum_horizontal(), 1, atol=1e-5)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


def test_format_1_model_can_be_saved_again(format1, tmp_path):
    original = load_model(format1 / "models" / "states-crosslinear")
    original.save(tmp_path)
    input_path = next((format1 / "inputs" / "states").iterdir())
    actual = load_model(tmp_path).predict_file(input_path)
    assert_frame_equal(actual, original.predict_file(input_path), check_exact=True)


@pytest.mark.parametrize("fixture_name", ["model", "crosslinear_model"])
@pytest.mark.parametrize("row_count", [2, 400])
def test_causal_output_depends_on_no_later_sample(request, fixture_name, row_count):
    model = request.getfixturevalue(fixture_name)
    shots = [truncate_shot(simulate_shot(99, 0), length) for length in (row_count, 600)]
    short, long = (model.predict_probabilities(model.resample_shot(s), True) for s in shots)
    np.testing.assert_allclose(short, long[:row_count], atol=1e-4)


def test_state_is_null_where_every_signal_is_missing(model):
    shot = truncate_shot(simulate_shot(99, 0), 2000)
    for values in shot.signals.values():
        values[200:400] = np.nan
    is_null = model.predict(shot)["state"].is_null()
    assert is_null[250:400].all()
    assert is_null.sum() <= 200


def test_explanation_has_evidence_prototypes_gates_and_other_shots_cases(model):
    construction_shots = model.knowledge.schema.construction_shots
    shot = truncate_shot(simulate_shot(construction_shots[0], 0), 500)
    shot.signals["mirnov"][:] = np.nan
    table = model.predict_resampled(model.resample_shot(shot), explain=True)
    widths = [table.select(f"^{kind}_.*$").width for kind in ("evidence", "prototype", "gate")]
    assert (len(table), widths) == (500, [14, 12, 3])
    assert table["evidence_magnetic_bursts"].is_null().all()
    assert table["evidence_quiet"].is_between(0, 1).all()
    cited_shots = set(table.select(pl.col("^case._shot$")).to_numpy().ravel())
    assert cited_shots <= set(construction_shots[1:])


@pytest.mark.parametrize(
    "fixture_name", [pytest.param("model", marks=pytest.mark.slow), "crosslinear_model"]
)
def test_stream_equals_causal_batch(request, fixture_name):
    model = request.getfixturevalue(fixture_name)
    shot = truncate_shot(simulate_shot(model.knowledge.schema.construction_shots[0], 0), 600)
    for name, values in shot.signals.items():
        values[300 : 400 if name == "d_alpha" else 370] = np.nan
    expected = model.predict(shot, causal=True)
    predictions = push_shot(model.stream(shot.number), shot)
    actual_rows = [(row.time, row.state, row.status) for row in predictions]
    assert actual_rows == expected["time", "state", "status"].rows()
    actual = [row.probabilities for row in predictions]
    np.testing.assert_allclose(actual, expected[PROBABILITY_COLUMNS].to_numpy(), atol=1e-4)


@pytest.mark.slow
def test_onnx_graph_agrees_at_any_batch_size(model):
    shot = truncate_shot(simulate_shot(99, 0), 2000)
    shot.signals["d_alpha"][1000:1200] = np.nan
    resampled = model.resample_shot(shot)
    window_length = model.metadata.study.window
    session = create_onnx_session(model.export_onnx().graph)
    for batch_size in (1, 7, 64):
        end_indices = np.linspace(1100, 1999, batch_size).astype(int)
        ((_, output),) = model.run_windows(resampled, end_indices)
        windows = resampled.values[end_indices[:, None] + np.arange(1 - window_length, 1), :-1]
        (actual,) = session.run(None, {"windows": windows, "shot": np.full(batch_size, -1)})
        np.testing.assert_allclose(actual, output.logits.softmax(-1), atol=1e-4)


@pytest.mark.slow
def test_backbone_without_onnx_form_is_refused(train_variant):
    model = train_variant(backbone="timesnet", guided=False, epochs=1, windows_per_epoch=8)
    with pytest.raises(UsageError, match="timesnet has no ONNX form"):
        model.export_onnx()


def test_plugin_backbone_is_trained_saved_and_loaded(train_variant, tmp_path):
    plugin_path = tmp_path / "plugin.py"
    plugin_path.write_text(PLUGIN_SOURCE)
    load_plugin_file(plugin_path)
    try:
        model = train_variant(backbone="test_recurrent", model_params={"layer_count": 2}, epochs=1)
        model.save(tmp_path)
        loaded = load_model(tmp_path)
    finally:
        plugin_path.write_text("")
        load_plugin_file(plugin_path)
    shot = truncate_shot(simulate_shot(99, 0), 500)
    assert loaded.network.backbone.gru.num_layers == 2
    assert_frame_equal(loaded.predict(shot), model.predict(shot), check_exact=True)


def test_derived_signal_is_a_channel(config, tmp_path):
    config = config.model_copy(update={"derived_signals": {"ratio": "wmhd / n_e"}, "epochs": 1})
    dataset = create_dataset(tmp_path, create_simulated_device("east", 5), config)
    shots = dataset.list_shots("train")
    knowledge = KnowledgeBase.from_shots("study", dataset, shots, config)
    model = train_kgf_model("study", dataset, knowledge, config, shots)
    assert model.network.config.channel_count == len(model.signals) + 1
    assert model.predict(truncate_shot(simulate_shot(99, 0), 500))["state"].null_count() == 0


def test_missing_gpu_is_refused(train_variant, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with pytest.raises(UsageError, match="this node has 0"):
        train_variant(accelerator="gpu")
