"""One HTML file that contains its charts and the plotting library, and needs no network."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from fusion_core.reporting.charts import Chart
from fusion_core.reporting.tables import TextTable
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.documents import Record

ASSET_DIRECTORY = Path(__file__).parent / "assets"


class StudySummary(Record):
    """A study's result in one run, for the top of the page."""

    study: str
    data: str
    status: str
    sentences: tuple[str, ...]
    tables: tuple[TextTable, ...] = ()
    notes: tuple[str, ...] = ()


class Section(Record):
    """`shots` are collapsed plots of single shots, which `shots_note` introduces."""

    title: str
    notices: tuple[str, ...] = ()
    charts: tuple[Chart, ...] = ()
    shots_note: str = ""
    shots: tuple[Chart, ...] = ()
    tables: tuple[TextTable, ...] = ()


def get_plotly_path() -> Path:
    return Path(str(files("plotly") / "package_data" / "plotly.min.js"))


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    summaries: Sequence[StudySummary] = (),
    notices: Sequence[str] = (),
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSET_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html").render(
        title=title,
        sections=sections,
        summaries=summaries,
        notices=notices,
        plotly_source=get_plotly_path().read_text(encoding="utf-8"),
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
