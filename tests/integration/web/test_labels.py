import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import wait_until
from tests.support.scenarios import update_labels
from tests.support.web import create_client, get_json

NORMAL = {"disruption": {"t_disrupt": None}}


def get_labels_path(shot):
    return f"devices/golem/shots/{shot}/labels"


def save_labels(client, shot, labels, expected_revision=0, author="A", **fields):
    edit = {"labels": labels, "expected_revision": expected_revision, "author": author, **fields}
    return client.put(get_labels_path(shot), json=edit)


def wait_for_queue(client):
    def get_complete_queue():
        queue = get_json(client, "studies/alarm/review-queue")
        return queue["scored_count"] == queue["total_count"] and queue

    return wait_until(get_complete_queue)


@pytest.fixture
def editor(driver):
    with create_client(driver.root) as client:
        yield client


def test_edit_overrides_the_source_and_can_be_undone(editor, driver, trained):
    shot = trained.train_shot
    source_table = (driver.root / "labels.csv").read_bytes()
    saved = save_labels(editor, shot, NORMAL, note="ramp-down").json()
    assert saved["labels"]["disruption"] == {"t_disrupt": None}
    assert saved["source"]["disruption"] == {"t_disrupt": trained.labels[shot]}
    assert saved["is_pending"]
    (row,) = get_json(editor, "devices/golem/shots", origin="edited")["shots"]
    assert (row["shot"], row["label"]) == (shot, ["normal"])
    assert get_json(editor, "overview")["pending_edit_count"] == 1

    request = {"author": "B", "expected_revision": 1}
    undone = editor.post(f"{get_labels_path(shot)}/undo", json=request).json()
    assert undone["labels"] == saved["source"]
    assert [edit["author"] for edit in undone["revisions"]] == ["A", "B"]
    assert (driver.root / "labels.csv").read_bytes() == source_table


def test_concurrent_edits_conflict_and_none_is_lost(editor):
    def save_as_author(index):
        labels = {"disruption": {"t_disrupt": 0.005 + index * 1e-4}}
        return save_labels(editor, 41, labels, author=f"author {index}").status_code

    with ThreadPoolExecutor(6) as executor:
        status_codes = list(executor.map(save_as_author, range(6)))
    assert sorted(status_codes) == [200, 409, 409, 409, 409, 409]
    labels = get_json(editor, get_labels_path(41))
    assert len({edit["author"] for edit in labels["revisions"] + labels["conflicts"]}) == 6


@pytest.mark.parametrize(
    ("labels", "expected_text"),
    [
        ({"disruption": {"t_disrupt": 12}}, "outside the record"),
        ({"states": [[0, 0.01, "l_mode"]]}, "labels.states"),
        ({"disruptions": {"t_disrupt": None}}, "disruptions"),
    ],
)
def test_invalid_edit_is_refused(client, labels, expected_text):
    response = save_labels(client, 41, labels)
    assert response.status_code == 422
    assert expected_text in response.json()["detail"]
    assert get_json(client, get_labels_path(41))["revision"] == 0


def test_text_that_is_not_unicode_is_refused(client):
    suggestion = {"study": "alarm", "run": "\ud800", "labels": NORMAL}
    edit = {"labels": NORMAL, "expected_revision": 0, "author": "A", "suggestion": suggestion}
    headers = {"Content-Type": "application/json"}
    response = client.put(get_labels_path(41), content=json.dumps(edit), headers=headers)
    assert response.status_code == 422


def test_accepted_suggestion_keeps_its_provenance(editor, trained):
    suggestion = get_json(editor, "devices/golem/shots/41/suggestion", study="alarm")
    saved = save_labels(editor, 41, suggestion["labels"], suggestion=suggestion).json()
    assert saved["origins"] == {"disruption": "model-labelled"}
    assert saved["revisions"][0]["model_labeled"] == {"disruption": f"alarm@{trained.run}"}


def test_test_shot_gets_no_suggestion_even_before_it_is_labeled(editor, driver, trained):
    driver.update_params("disruption", "alarm", split={"test_shots": [43]})
    suggestion = {"study": "alarm", "run": trained.run, "labels": NORMAL}
    for shot in (trained.test_shot, 43):
        assert editor.get(f"devices/golem/shots/{shot}/suggestion?study=alarm").status_code == 403
        assert save_labels(editor, shot, NORMAL, suggestion=suggestion).status_code == 403
        assert save_labels(editor, shot, NORMAL).status_code == 200


def test_queue_lists_wrong_labels_except_those_of_test_shots(editor, driver, trained):
    queue = wait_for_queue(editor)
    uncertainties = [item["priority"] for item in queue["unlabeled"]]
    assert sorted(item["shot"] for item in queue["unlabeled"]) == [41, 42, 43]
    assert uncertainties == sorted(uncertainties, reverse=True)
    disputed_shots = {item["shot"] for item in queue["contradicted"]}
    disputed_shots |= {*map(int, queue["skipped"]), *trained.test_shots, 40}
    wrong_shot = min({shot for shot, time in trained.labels.items() if time} - disputed_shots)

    update_labels(driver, dict.fromkeys([wrong_shot, *trained.test_shots]))
    assert driver.run_step("ingest") == {}
    contradicted_shots = {item["shot"] for item in wait_for_queue(editor)["contradicted"]}
    assert wrong_shot in contradicted_shots
    assert not contradicted_shots & set(trained.test_shots)

    save_labels(editor, wrong_shot, {"disruption": {"t_disrupt": trained.labels[wrong_shot]}})
    assert wrong_shot not in {item["shot"] for item in wait_for_queue(editor)["contradicted"]}
