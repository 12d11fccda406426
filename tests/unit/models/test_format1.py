import polars as pl
import pytest

import fusion_core
from fusion_core.errors import DataError


@pytest.fixture(scope="module")
def model(format1):
    return fusion_core.load_model(format1 / "models" / "alarm-lightgbm")


@pytest.fixture(scope="module")
def table(format1):
    return pl.read_parquet(min((format1 / "inputs" / "alarm").glob("*.parquet")))


def test_stored_model_keeps_its_gap_length(model):
    assert model.metadata.study.min_gap_steps == model.metadata.study.max_gap_steps == 50
    assert model.metadata.study.max_gap_ms is not None


@pytest.mark.parametrize("factor", [1e-3, 1e3, float("nan")])
def test_stored_model_refuses_an_invalid_current(model, table, factor):
    assert model.predict(table)["probability"].null_count() == 0
    with pytest.raises(DataError, match="signal ip"):
        model.predict(table.with_columns(pl.col("ip") * factor))
