import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from fusion_web.cache import VersionedCache


def test_value_is_recomputed_after_a_version_change_or_eviction():
    cache = VersionedCache(max_size=2)
    compute = itertools.count().__next__
    requests = [("a", 1), ("a", 1), ("a", 2), ("b", 1), ("a", 2), ("c", 1), ("a", 2), ("b", 1)]
    values = [cache.get_value(key, version, compute) for key, version in requests]
    assert values == [0, 0, 1, 2, 1, 3, 1, 4]


def test_concurrent_misses_compute_once():
    cache = VersionedCache()
    counter = itertools.count()

    def compute_slowly():
        time.sleep(0.05)
        return next(counter)

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(lambda _: cache.get_value("a", 1, compute_slowly), range(4))) == {0}
