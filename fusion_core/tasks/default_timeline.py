"""The timeline of a task that defines no plot of its own."""

import polars.selectors as selectors

from fusion_core.models.base import Model
from fusion_core.physics.units import get_si_conversion
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.reporting.charts import MUTED_COLOR
from fusion_core.reporting.timelines import (
    Panel,
    Timeline,
    create_curve,
    create_signal_panel,
    describe_input_status,
)


def create_default_timeline(model: Model, shot: ResampledShot, *, causal: bool) -> Timeline:
    predictions = model.predict_with_status(shot, causal)
    time = predictions["time"]
    panels = [
        Panel(column.name, [create_curve(column.name, time, column)])
        for column in predictions.drop("time").select(selectors.numeric())
    ]
    signal_configs = model.metadata.data_schema.table_schema.signals
    for index, name in enumerate(model.signals):
        _, unit = get_si_conversion(signal_configs[name].unit)
        curve = create_curve(name, time, shot.values[:, index], MUTED_COLOR)
        panels.append(create_signal_panel(name, unit, curve))
    return Timeline(f"Shot {shot.number}", panels, note=describe_input_status(predictions))
