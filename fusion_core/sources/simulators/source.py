"""The `simulated` source. A shot depends only on the seed and on its own number."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from fusion_core.config.source import SimulatedSourceConfig
from fusion_core.shots.manifest import ManifestEntry, ShotManifest
from fusion_core.sources.base import ShotReadResult, Source
from fusion_core.storage.hashing import hash_file, hash_text


class SimulatedSource(Source[SimulatedSourceConfig]):
    config_type = SimulatedSourceConfig

    def compute_fingerprint(self) -> str:
        paths = (Path(__file__).with_stem(name) for name in (self.config.model, "signal_models"))
        return hash_text(*map(hash_file, paths))

    def discover_shots(self, previous: ShotManifest) -> ShotManifest:
        entry = ManifestEntry(revision=f"seed {self.config.seed}")
        shot_count = max(self.config.shots, len(previous.shots))
        return previous.model_copy(update={"shots": dict.fromkeys(range(1, shot_count + 1), entry)})

    def read_shots(self, entries: Mapping[int, ManifestEntry]) -> Iterator[ShotReadResult]:
        # SciPy's filters take longer to import than an idle ingestion takes to run.
        from fusion_core.sources.simulators import east, golem

        simulate_shot = east.simulate_shot if self.config.model == "east" else golem.simulate_shot
        for number in entries:
            yield number, simulate_shot(number, self.config.seed)
