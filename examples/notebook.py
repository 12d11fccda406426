"""The Python API on simulated shots. Run it as a script, or cell by cell in a notebook editor."""

# %% Create a workspace in the current directory, as `fusion init lab` does.
from pathlib import Path

import polars as pl

from pipelines.notebook import open_workspace
from pipelines.workspace.creation import create_workspace

create_workspace(Path("lab"))
Path("lab/params.yaml").write_text("""
devices:
  sim-golem:
    source: {kind: simulated, model: golem, shots: 100}
disruption:
  alarm:
    device: sim-golem
    dt_ms: 0.05
    min_current_a: 1000
    horizon_ms: 0.6
    min_warning_ms: 0.2
    derived_signals: {radiation_rise: "p_rad - mean(p_rad, 2)"}
    model: lightgbm
    model_params: {num_leaves: 7}
""")

# %% Train a study, and read its results.
workspace = open_workspace("lab")
workspace.train_study("alarm")
print(workspace.list_runs())
print(workspace.list_metrics("alarm").filter(split="test"))

# %% Shots, labels and splits are polars tables.
shots = (
    workspace.list_shots("sim-golem")
    .join(workspace.list_labels("sim-golem"), on="shot")
    .join(workspace.list_splits("alarm"), on="shot")
)
shot_number = shots.filter(pl.col("t_disrupt").is_not_null(), split="test")["shot"][0]

# %% Predict on a table in the device's columns, and plot the shot.
samples = workspace.load_shot("sim-golem", shot_number)
predictions = workspace.load_model("alarm").predict(samples, explain=True)
print(predictions.select("time", "probability", "alarm", "from_radiation_rise").tail())
figure = workspace.plot_shot("sim-golem", shot_number, study="alarm")
figure.write_html("shot.html")
