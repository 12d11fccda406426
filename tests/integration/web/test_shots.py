import numpy as np
import pytest

from fusion_core.shots.parquet import read_shot
from tests.support.web import MARKUP, get_json

SHOTS = "devices/golem/shots"


def list_shots(client, **query):
    return [row["shot"] for row in get_json(client, SHOTS, **query)["shots"]]


@pytest.mark.parametrize(
    ("query", "expected_shots"),
    [
        ({"label": "unlabeled"}, [41, 42, 43]),
        ({"label": "excluded"}, [40]),
        ({"label": "quarantined"}, [77]),
        ({"search": "3-6"}, [3, 4, 5, 6]),
        ({"search": "3-6 campaign=c1"}, [3, 5]),
        ({"search": "gas>9 gas<=11"}, [10, 11]),
        ({"search": "onerror 1-50"}, [1, 40]),
        ({"search": "42"}, [42]),
        ({"search": "(.*"}, []),
        ({"sort": "gas", "descending": True, "offset": 1, "limit": 2}, [42, 41]),
    ],
)
def test_search_and_filters_select_shots(client, query, expected_shots):
    assert list_shots(client, **query) == expected_shots


def test_split_label_and_verdict_match_the_run(client, trained):
    assert list_shots(client, split="test") == trained.test_shots
    normal_shots = [shot for shot, time in trained.labels.items() if time is None and shot != 40]
    assert list_shots(client, label="normal") == normal_shots
    quiet_shots = list_shots(client, verdict="quiet")
    assert quiet_shots
    assert set(quiet_shots) <= set(normal_shots)


def test_details_have_units_and_metadata(client):
    details = get_json(client, f"{SHOTS}/1")
    assert {"name": "ip", "unit": "A", "quality_flag": None} in details["signals"]
    assert details["metadata"]["campaign"] == MARKUP


def test_signals_are_native_when_zoomed_and_keep_extrema_otherwise(client, trained):
    shot = read_shot(trained.driver.workspace.get_store_directory("golem") / "1.parquet")
    path = f"{SHOTS}/1/signals"
    zoomed = get_json(client, path, name="ip", start=shot.time[20], end=shot.time[23])["ip"]
    assert zoomed["time"] == shot.time[20:24].tolist()
    assert zoomed["values"] == shot.signals["ip"][20:24].tolist()
    assert not zoomed["is_downsampled"]
    whole = get_json(client, path, name="ip", width=5)["ip"]
    assert whole["is_downsampled"]
    assert len(whole["values"]) < 30
    assert max(whole["values"]) == np.max(shot.signals["ip"])


def test_figure_has_the_model_output_only_on_request(client, trained):
    def list_trace_names(**query):
        chart = get_json(client, f"{SHOTS}/{trained.test_shot}/figure", **query)["chart"]
        return {trace["name"] for trace in chart["figure"]["data"]}

    assert {"score", "threshold", "ip"} <= list_trace_names(study="alarm")
    names = list_trace_names(study="alarm", predictions=False, hide="z")
    assert "ip" in names
    assert not names & {"score", "threshold", "z"}


def test_similar_shots_are_ranked_and_exclude_test_shots(client, trained):
    similar = get_json(client, f"{SHOTS}/{trained.train_shot}/similar", study="alarm")["shots"]
    similarities = [shot["similarity"] for shot in similar]
    assert len(similar) == 6
    assert similarities == sorted(similarities, reverse=True)
    assert not {shot["shot"] for shot in similar} & {trained.train_shot, *trained.test_shots}


@pytest.mark.parametrize(
    ("path", "expected_status", "expected_text"),
    [
        ("devices/golm/shots", 404, "golem"),
        (f"{SHOTS}/999", 404, "999"),
        (f"{SHOTS}/1/signals?name=ipp", 422, "ip"),
        (f"{SHOTS}/1/signals?start=2&end=1", 422, "start=2"),
        (f"{SHOTS}/1/figure?start=nan", 422, "start"),
    ],
)
def test_bad_request_names_its_cause(client, path, expected_status, expected_text):
    response = client.get(path)
    assert response.status_code == expected_status
    assert expected_text in response.json()["detail"]
