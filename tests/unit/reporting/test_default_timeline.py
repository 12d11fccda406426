from fusion_core import load_model
from fusion_core.shots.parquet import read_shot
from fusion_core.tasks.default_timeline import create_default_timeline


def test_task_without_plots_gets_its_numeric_outputs_and_signals(format1):
    model = load_model(format1 / "models" / "alarm-lightgbm")
    shot = read_shot(format1 / "workspace" / "data" / "shots" / "simulated-golem" / "1.parquet")
    timeline = create_default_timeline(model, model.resample_and_validate(shot), causal=False)
    titles = [panel["text"] for panel in timeline.to_chart().figure["layout"]["annotations"]]
    assert {"probability", "alarm", "ip (A)"} <= set(titles)
    assert "causes" not in titles
