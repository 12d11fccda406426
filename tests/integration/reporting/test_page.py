from fusion_core.reporting.charts import create_curve_chart, create_line_trace
from fusion_core.reporting.html import Section, write_page
from fusion_core.reporting.tables import TextTable
from fusion_core.reporting.timelines import Mark, Panel, Timeline, create_curve
from tests.support.browser import open_page

MARKUP = '</script><a href="x">a</a><b>&amp;'


def test_page_shows_markup_as_text_and_fits_a_phone(tmp_path):
    traces = [create_line_trace(MARKUP, [0, 1], [0, 1])] * 2
    panel = Panel(MARKUP, [create_curve(MARKUP, [0, 1], [0, 1], showlegend=True)])
    row = ("jet", "x" * 120 + ".csv", f"the reason {MARKUP}")
    section = Section(
        title=MARKUP,
        charts=(create_curve_chart(MARKUP, MARKUP, MARKUP, traces, MARKUP),),
        shots=(Timeline(MARKUP, [panel], [Mark(MARKUP, 0.5)], MARKUP).to_chart(),),
        tables=(TextTable.from_rows("Quarantine", ("device", "file", "reason"), [row]),),
    )
    write_page(tmp_path / "page.html", MARKUP, [section])

    with open_page(tmp_path / "page.html", 390) as page:
        assert page.locator("a, b").count() == 0
        assert page.locator(".legendtext").first.text_content() == page.title() == MARKUP
        reason_box = page.get_by_text("the reason").bounding_box()
        assert reason_box["x"] + reason_box["width"] <= 390
        for plot in page.locator(".plot").all():
            toolbar_box = plot.locator(".modebar").bounding_box()
            legend_box = plot.locator(".legend").bounding_box()
            assert toolbar_box["y"] + toolbar_box["height"] <= legend_box["y"]
