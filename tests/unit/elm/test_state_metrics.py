import numpy as np
import pytest

from fusion_core.elm.labels import count_transition_pairs
from fusion_core.elm.metrics import StateCounts, match_transitions


def parse_states(text):
    return np.array([-1 if character == "." else int(character) for character in text])


@pytest.mark.parametrize(
    ("labels", "states", "expected_offsets"),
    [
        ("00011100", "00011100", [0, 0]),
        ("00011100", "00001000", [1, -1]),
        ("00011100", "00022200", [0]),
        ("00011100", "00000000", []),
        ("0001110000111", "0000000000011", [1]),
        ("000..111", "000..111", []),
    ],
)
def test_transitions_match_nearest_entry_into_same_class(labels, states, expected_offsets):
    offsets = match_transitions(parse_states(labels), parse_states(states))
    assert offsets.tolist() == expected_offsets


def test_transition_metrics_ignore_unlabeled_rows():
    probabilities = np.eye(2)[parse_states("0101000001101")]
    counts = StateCounts.from_predictions(parse_states("....000111111"), probabilities, dt_ms=0.5)
    metrics = counts.compute_total_metrics()
    assert metrics["transition_ratio"] == 3
    assert metrics["transition_recall"] == 1
    assert metrics["transition_timing_error_ms"] == 1


def test_transition_pairs_count_source_by_target():
    counts = count_transition_pairs(parse_states("0011.2201"), 3)
    assert counts.tolist() == [[0, 2, 0], [0, 0, 0], [1, 0, 0]]
