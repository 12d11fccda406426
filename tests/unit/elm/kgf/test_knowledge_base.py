from dataclasses import replace

import faiss
import numpy as np
import pytest
import torch

from fusion_core.config.device import DeviceConfig
from fusion_core.elm.kgf.network_factory import build_window_encoder
from fusion_core.elm.kgf.windowing import convert_shot
from fusion_core.elm.knowledge.case_index import CaseIndex, allocate_quotas
from fusion_core.elm.knowledge.construction import select_construction_shots
from fusion_core.elm.knowledge.graph import list_node_names
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.knowledge.scaling import summarize_shot_windows
from fusion_core.elm.nn.knowledge_encoder import WindowSummary, compute_activations
from tests.support.factories import create_dataset, create_east_device, write_east_files

END_INDICES = np.arange(0, 8700, 97)


def test_graph_has_the_papers_thirty_nodes(knowledge):
    definitions = knowledge.schema.definitions
    assert (len(definitions.evidence), len(definitions.prototypes)) == (14, 12)
    assert len(list_node_names(definitions)) == 30


def test_edge_that_the_shots_contradict_is_flagged(dataset, config):
    edges = (("quiet", "burst_rate", 1), ("burst_size", "burst_rate", 1))
    definitions = config.definitions.model_copy(update={"co_occurs": edges})
    config = config.model_copy(update={"definitions": definitions})
    knowledge = KnowledgeBase.from_shots("study", dataset, dataset.list_shots("train"), config)
    table = knowledge.create_edge_table().filter(relation="co_occurs")
    assert table["contradicted"].to_list() == [True, False]


def test_retrieved_cases_are_the_nearest_from_other_shots(dataset, knowledge, config):
    construction_shots = set(knowledge.schema.construction_shots)
    cases = knowledge.case_index
    assert construction_shots < set(dataset.list_shots("train"))
    for number in dataset.list_shots("train", "test"):
        shot = dataset[number]
        indices = knowledge.compute_features(shot, END_INDICES, 5).case_indices
        assert set(cases.shots[indices].ravel()) <= construction_shots - {number}
        keys = summarize_shot_windows(shot, END_INDICES, knowledge.scaler, config.window).keys
        distances = ((keys[:, None] - cases.keys) ** 2).sum(2)
        expected = np.sort(distances[:, cases.shots != number])[:, :5]
        np.testing.assert_allclose(np.take_along_axis(distances, indices, 1), expected, atol=1e-3)


def test_numpy_with_faiss_equals_torch_with_exhaustive_search(dataset, knowledge, config):
    shot = dataset[knowledge.schema.construction_shots[0]]
    expected = knowledge.compute_features(shot, END_INDICES, config.neighbours)
    encoder = replace(build_window_encoder(config, knowledge), search_index=None)
    actual = encoder.create_windows(*convert_shot(shot, END_INDICES)).features
    for name in ("mean_evidence", "coverage", "prototype_activations", "case_similarities"):
        expected_values = torch.tensor(getattr(expected, name))
        torch.testing.assert_close(getattr(actual, name), expected_values, atol=1e-4, rtol=0)


def test_one_index_serves_every_excluded_shot(monkeypatch):
    constructor_calls = []
    index_type = faiss.IndexFlatL2
    monkeypatch.setattr(
        faiss, "IndexFlatL2", lambda width: constructor_calls.append(width) or index_type(width)
    )
    cases = CaseIndex(np.eye(3, dtype=np.float32), np.eye(3), np.array([7, 7, 8]), np.zeros(3))
    assert cases.find_neighbors(cases.keys[:1], 4, excluded_shot=7).tolist() == [[2, -1, -1, -1]]
    assert cases.find_neighbors(cases.keys[:1], 3, excluded_shot=8).tolist() == [[0, 1, -1]]
    assert constructor_calls == [3]


def test_similar_shots_exclude_the_shot_itself(dataset, knowledge):
    own_shot, *other_shots = knowledge.schema.construction_shots
    similarities = knowledge.find_similar_shots(dataset[own_shot])
    assert set(similarities) <= set(other_shots)
    assert sum(similarities.values()) == pytest.approx(1)


def test_cases_are_balanced_over_classes(knowledge):
    assert allocate_quotas(np.array([1, 50, 9, 50]), 40).tolist() == [1, 15, 9, 15]
    assert knowledge.case_index.class_fractions.mean(0).min() > 0.15


def test_construction_shots_include_the_latest_arrival(dataset, config):
    training_shots = dataset.list_shots("train")
    for latest in training_shots:
        shards = dict(sorted(dataset.index.shards.items(), key=lambda item: item[0] == latest))
        reordered = replace(dataset, index=dataset.index.model_copy(update={"shards": shards}))
        assert latest in select_construction_shots(reordered, training_shots, config)


def test_prototype_is_matched_on_available_evidence_only():
    patterns = np.array([[1, 1, np.nan], [-1, 1, 1], [np.nan, 1, np.nan]], np.float32)
    summary = WindowSummary(np.array([[1.0, 0, -1]]), np.array([[1.0, 0, 1]]), None)
    assert compute_activations(np, summary, patterns)[0] == pytest.approx([1, 0, 0], abs=1e-3)


def test_custom_class_gets_prototypes_without_d_alpha(tmp_path, config):
    write_east_files(tmp_path / "files", range(1, 6))
    classes = {1: "l_mode", 2: "small_elm", 3: "dither", 4: "small_elm"}
    device = create_east_device(tmp_path / "files", classes, {"wmhd": {}, "h98": {}})
    dataset = create_dataset(tmp_path, DeviceConfig(**device), config)
    knowledge = KnowledgeBase.from_shots("study", dataset, dataset.list_shots("train"), config)
    prototypes = knowledge.schema.definitions.prototypes.values()
    learned = [set(prototype.pattern) for prototype in prototypes if prototype.state == "dither"]
    assert learned == [{"energy_level", "confinement_quality"}] * 3
