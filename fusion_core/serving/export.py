"""Export a champion as a standalone directory: model files, ONNX, C sources and a model card."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_core.errors import FusionError, UsageError
from fusion_core.physics.units import get_si_conversion
from fusion_core.progress import log, report_progress
from fusion_core.serving.c_export import measure_c_predictor, write_c_predictor
from fusion_core.serving.champion import Champion
from fusion_core.serving.loading import load_model
from fusion_core.serving.rendering import render_template
from fusion_core.serving.simulated_samples import simulate_test_samples
from fusion_core.task_registry import get_task


def export_model(
    study: str, champion: Champion, model_directory: Path, output_directory: Path
) -> None:
    """Create `output_directory` atomically. An unavailable form is reported before any write."""
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise UsageError(
            f"{output_directory} exists and is not an empty directory. Choose another."
        )
    model = load_model(model_directory)
    table_schema = model.metadata.data_schema.table_schema
    report_progress(f"{study}: exporting", 0, 2)
    onnx_export, onnx_error = _try_export(model.export_onnx, "model.onnx")
    program, c_error = _try_export(model.create_stream_program, "C predictor")
    report_progress(f"{study}: exporting", 1, 2)
    output_directory = output_directory.resolve()
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export", dir=output_directory.parent) as temporary_directory:
        directory = model_directory.copy(Path(temporary_directory) / "model")
        if onnx_export:
            (directory / "model.onnx").write_bytes(onnx_export.graph)
        c_predictor = program and write_c_predictor(
            study, program, table_schema, simulate_test_samples(model.input_profile), directory
        )
        model_card = render_template(
            "README.md",
            study=study,
            champion=champion,
            model=model,
            task=get_task(model.metadata.task),
            units={
                name: get_si_conversion(signal.unit)[1]
                for name, signal in table_schema.signals.items()
            },
            onnx_documentation=onnx_export.documentation if onnx_export else onnx_error,
            c_predictor=c_predictor,
            c_error=c_error,
            c_measurements=measure_c_predictor(directory) if c_predictor else [],
        )
        (directory / "README.md").write_text(model_card, encoding="utf-8")
        directory.replace(output_directory)
    report_progress(f"{study}: exporting", 2, 2)


def _try_export[T](create_form: Callable[[], T], form_name: str) -> tuple[T | None, str]:
    """Return one form of the model, or None and the reason why the model has no such form."""
    try:
        return create_form(), ""
    except FusionError as error:
        message = f"The export has no {form_name}: {error}."
        log.warning(message)
        return None, message
