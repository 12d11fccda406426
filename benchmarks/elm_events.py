"""ELM detection against labeled times: `python -m benchmarks.elm_events DATA [--refit] [--plot F]`.

`--refit` writes the default detector's coefficients, which these same shots determine. The columns
that hold shots or a whole machine out show what to expect on others.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter1d

from fusion_core.arrays import FloatArray
from fusion_core.elm.events.candidates import FEATURE_NAMES, Candidates, find_candidates
from fusion_core.elm.events.detector import DEFAULT_DETECTOR_PATH, create_features, detect_elms
from fusion_core.elm.events.metrics import count_event_matches
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.events.training import (
    LabeledCandidates,
    fit_coefficients,
    fit_elm_detector,
    label_candidates,
)
from fusion_core.features.burst_detection import find_bursts
from fusion_core.shots.shot import Shot
from tests.support.elm_traces import Trace, read_labeled_traces

FOLD_COUNT = 4
NO_ELMS = "tcv-before-elms"
INTERFERENCE = "simulated-noise"
# Weights of the (labeled, other) peaks. MAST's labels come from a detector that misses ELMs.
WEIGHTS = {
    "tcv-lhd": (2.0, 1.3),
    "tcv-dalpha": (3.0, 2.0),
    "compass": (0.6, 0.4),
    "mast": (4.5, 0.9),
    NO_ELMS: (1.0, 1.0),
    INTERFERENCE: (1.0, 1.0),
}
# Its labels mark a part of the inter-ELM fluctuations, which no other shot's labels do.
INCONSISTENT_SHOT = 61714


@dataclass(frozen=True)
class Example:
    trace: Trace

    @cached_property
    def candidates(self) -> Candidates:
        is_finite = np.isfinite(self.trace.dalpha)
        return find_candidates(self.trace.time[is_finite], self.trace.dalpha[is_finite], 1e-4)

    def label_peaks(self) -> LabeledCandidates:
        is_elm = label_candidates(self.candidates, self.trace.elm_times)
        features = create_features(self.candidates)
        weights = np.where(is_elm, *WEIGHTS[self.trace.data_set])
        weights *= 0.1 if self.trace.number == INCONSISTENT_SHOT else 1
        return LabeledCandidates({name: features[name] for name in FEATURE_NAMES}, is_elm, weights)


def create_traces_without_elms(traces: Sequence[Trace]) -> Iterator[Trace]:
    """Yield each TCV record up to its first ELM."""
    for trace in traces:
        if trace.data_set == "tcv-lhd":
            end_s = trace.elm_times.min(initial=1.4) - 0.01
            is_kept = (trace.time > 0.05) & (trace.time < end_s)
            yield Trace(NO_ELMS, 0, trace.time[is_kept], trace.dalpha[is_kept], np.empty(0))


def simulate_interference() -> Iterator[Trace]:
    """Yield simulated noise and sinusoids, which a detector must reject on any machine."""
    rng = np.random.default_rng(0)
    time = np.arange(10_000) * 1e-4
    for sigma in (0.1, 1, 3):
        noise = gaussian_filter1d(rng.normal(size=len(time)), sigma)
        yield Trace(INTERFERENCE, 0, time, noise, np.empty(0))
    for frequency_hz, noise_level in product((60, 130, 290, 620, 1150), (0.01, 0.2)):
        values = np.sin(2 * np.pi * frequency_hz * time) + noise_level * rng.normal(size=len(time))
        yield Trace(INTERFERENCE, 0, time[:1500], values[:1500], np.empty(0))


def fit_default_detector(examples: Sequence[Example]) -> ElmDetector:
    """Fit the first score alone, then both, with the second started on the broad peaks."""
    parts = [example.label_peaks() for example in examples]
    zeros = dict.fromkeys(FEATURE_NAMES, (0.0, 0.0))
    single = fit_coefficients(parts, ElmDetector(intercepts=(0, -50), coefficients=zeros), 2)
    seeds = {"broad_prominence": 4, "broad_contrast": 1}
    initial = ElmDetector(
        intercepts=(single.intercepts[0], 0),
        coefficients={n: (pair[0], seeds.get(n, 0)) for n, pair in single.coefficients.items()},
    )
    return fit_coefficients(parts, ElmDetector(intercepts=(0, 0), coefficients=zeros), 2, initial)


def fit_to_labels(traces: Sequence[Trace]) -> ElmDetector | None:
    shots = [Shot(t.number, t.time, {"d_alpha": t.dalpha}, elm_times=t.elm_times) for t in traces]
    return fit_elm_detector([(shot, None) for shot in shots], "d_alpha")


def cross_predict(
    traces: Sequence[Trace],
    groups: Sequence[object],
    fit_detector: Callable[[list[int]], ElmDetector | None],
) -> list[FloatArray]:
    """Detect each group's ELMs with a detector that was fitted on the other groups."""
    detectors = {
        group: fit_detector([index for index, other in enumerate(groups) if other != group])
        for group in dict.fromkeys(groups)
    }
    return [
        detect_elms(trace.time, trace.dalpha, detectors[group]).peak_times
        for trace, group in zip(traces, groups, strict=True)
    ]


def print_scores(label: str, traces: Sequence[Trace], detections: Sequence[FloatArray]) -> None:
    print(label)
    counts = pl.DataFrame(
        {"set": trace.data_set, "shot": trace.number}
        | count_event_matches(times, trace.elm_times)._asdict()
        for trace, times in zip(traces, detections, strict=True)
    )
    consistent = counts.filter(pl.col("shot") != INCONSISTENT_SHOT, set="tcv-lhd")
    counts = counts.vstack(consistent.with_columns(set=pl.lit(f"tcv-lhd but {INCONSISTENT_SHOT}")))
    totals = counts.drop("shot").group_by("set", maintain_order=True).sum()
    for name, matched, predicted, labeled in totals.rows():
        f1 = f"F1 {2 * matched / (predicted + labeled):.3f}" if labeled else ""
        print(f"  {name:18} {matched:5} of {labeled:5} labels, from {predicted:5} events  {f1}")


def plot_worst_shots(traces: Sequence[Trace], detections: Sequence[FloatArray], path: Path) -> None:
    from matplotlib.figure import Figure

    def count_errors(pair: tuple[Trace, FloatArray]) -> int:
        matched, predicted, labeled = count_event_matches(pair[1], pair[0].elm_times)
        return predicted + labeled - 2 * matched

    worst = sorted(zip(traces, detections, strict=True), key=count_errors)[::-1][:8]
    figure = Figure((16, 16), layout="constrained")
    for (trace, times), axes in zip(worst, figure.subplots(len(worst)), strict=True):
        axes.plot(trace.time, trace.dalpha, linewidth=0.5)
        for marks, style, label in ((trace.elm_times, "r.", "labeled"), (times, "ko", "detected")):
            heights = np.interp(marks, trace.time, trace.dalpha)
            axes.plot(marks, heights, style, markerfacecolor="none", label=label)
        axes.set(ylabel=f"{trace.data_set} {trace.number}")
    figure.axes[0].legend()
    figure.savefig(path)


def main() -> None:
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--refit", action="store_true")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    traces = list(read_labeled_traces(arguments.data))
    traces += [*create_traces_without_elms(traces), *simulate_interference()]
    examples = [Example(trace) for trace in traces]
    if arguments.refit:
        DEFAULT_DETECTOR_PATH.write_text(fit_default_detector(examples).model_dump_json(indent=1))

    def fit_subset(indices: list[int]) -> ElmDetector:
        return fit_default_detector([examples[index] for index in indices])

    bursts = [trace.time[find_bursts(trace.time, trace.dalpha).peaks] for trace in traces]
    print_scores("causal burst detector of the evidence", traces, bursts)
    detections = [detect_elms(trace.time, trace.dalpha).peak_times for trace in traces]
    print_scores("default detector", traces, detections)
    folds = [index % FOLD_COUNT for index in range(len(traces))]
    print_scores("refitted, shots held out", traces, cross_predict(traces, folds, fit_subset))
    machines = [trace.data_set.split("-")[0] for trace in traces]
    print_scores("refitted, machine held out", traces, cross_predict(traces, machines, fit_subset))
    for name in ("tcv-lhd", "compass"):
        own = [trace for trace in traces if trace.data_set == name]
        adapted = cross_predict(
            own,
            folds[: len(own)],
            lambda indices, own=own: fit_to_labels([own[i] for i in indices]),
        )
        print_scores("adapted to the labels without states, shots held out", own, adapted)
    if arguments.plot:
        plot_worst_shots(traces, detections, arguments.plot)


if __name__ == "__main__":
    main()
