import os

import pytest

from fusion_core.kernel_cache import remove_stale_kernel_caches


@pytest.mark.parametrize(
    ("source", "edit_time", "is_kept"),
    [("import numba", 300, False), ("import numba", 100, True), ("import json", 300, True)],
)
def test_only_later_kernel_edit_removes_cache(tmp_path, source, edit_time, is_kept):
    index_path = tmp_path / "caller.step.nbi"
    index_path.touch()
    os.utime(index_path, (200, 200))
    source_path = tmp_path / "callee.py"
    source_path.write_text(source)
    os.utime(source_path, (edit_time, edit_time))
    remove_stale_kernel_caches(tmp_path)
    assert index_path.exists() == is_kept
