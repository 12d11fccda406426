import os

import pytest

from fusion_core.errors import DataError, FusionError
from pipelines.execution.process_map import list_worker_environments, open_process_map


def test_workers_get_one_visible_gpu_each(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    environments = list_worker_environments(2)
    assert [variables["CUDA_VISIBLE_DEVICES"] for variables in environments] == ["3", "5"]


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="requires two cores")
def test_closures_run_in_order_in_other_processes_and_errors_return():
    offset = 10

    def raise_error(item):
        raise DataError(f"item {item}")

    with open_process_map([], gpu_count=2) as process_map:
        results = process_map(lambda item: (item + offset, os.getpid()), range(4), "adding")
        assert [value for value, _ in results] == [10, 11, 12, 13]
        assert len({pid for _, pid in results} - {os.getpid()}) == 2
        with pytest.raises(DataError, match="item 0"):
            process_map(raise_error, range(2), "raising")
        with pytest.raises(FusionError, match="worker process was killed"):
            process_map(os._exit, [1, 1], "exiting")
