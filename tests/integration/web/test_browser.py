import pytest

from pipelines.workspace.creation import create_workspace
from tests.support.browser import create_page, launch_browser, wait_until_rendered
from tests.support.web import (
    MARKUP,
    create_client,
    drag_across_plot,
    get_json,
    get_plot_point,
    open_route,
    run_server,
    sign_in,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def url(trained, tmp_path_factory):
    driver = trained.driver.copy_workspace(tmp_path_factory.mktemp("served") / "lab")
    with run_server(driver.root) as (_, url):
        yield url


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save_labels(page):
    page.keyboard.press("Control+s")
    page.get_by_text("Saved.").wait_for()


def get_draft_text(page):
    return page.locator(".editor h3").text_content()


@pytest.mark.parametrize("width", [1280, 390])
def test_every_page_fits_and_shows_markup_as_text(browser, url, trained, width):
    expected_texts = {
        "/shots": MARKUP,
        "/shots/golem/1?edit=assisted": MARKUP,
        "/shots/golem/77": "No study uses this shot",
        "/studies/alarm": "Leak audit",
        "/review": "Unlabeled shots",
        "/runs": trained.run,
        "/predict": "256 MiB",
        "/api": "/api/v1/studies/{study}/predict",
        "/": MARKUP,
    }
    with create_page(browser, url, width) as page:
        sign_in(page, url)
        for route, expected_text in expected_texts.items():
            open_route(page, route)
            assert expected_text in page.locator("main").text_content()
            assert page.locator("main img, main b, main [role=alert]").count() == 0


def test_new_workspace_shows_empty_states_and_errors(browser, tmp_path):
    create_workspace(tmp_path / "lab")
    expected_texts = {
        "/shots": "No shots are stored yet",
        "/review": "Nothing to review yet",
        "/runs": "No run yet",
        "/predict": "No champion yet",
        "/shots/absent/1": "Unknown device",
        "/": "No champion yet",
    }
    with (
        run_server(tmp_path / "lab", token="") as (_, link),
        create_page(browser, link.partition("#")[0], 390, expected_errors=["404", "401"]) as page,
    ):
        page.goto(link.partition("#")[0] + "#token=wrong")
        page.get_by_text("The token was refused").wait_for()
        page.goto(link)
        page.get_by_role("heading", name="Overview").wait_for()
        assert "token" not in page.url
        for route, expected_text in expected_texts.items():
            open_route(page, route)
            assert expected_text in page.locator("main").text_content()


def test_zoom_reaches_single_samples_and_is_in_the_url(browser, url):
    with create_page(browser, url) as page:
        sign_in(page, url)
        open_route(page, "/shots/golem/2")
        drag_across_plot(page, 0.5, 0.53)
        page.wait_for_url("**start=**")
        wait_until_rendered(page)
        # The range is 0.58 ms of a signal sampled at 100 kHz.
        point_count = page.locator(".scatterlayer .trace").last.locator(".point").count()
        assert point_count == pytest.approx(58, abs=4)


def test_uploaded_file_is_plotted(browser, url, trained):
    with create_page(browser, url) as page:
        sign_in(page, url)
        open_route(page, "/predict")
        page.get_by_label("File").set_input_files(next(trained.driver.root.glob("files/*41.*")))
        click_button(page, "Predict")
        page.get_by_text("Shot 41").wait_for()
        wait_until_rendered(page)
        with page.expect_download() as download:
            click_button(page, "Download CSV")
        assert download.value.path().read_text().startswith("shot,time,probability")


def test_editor_starts_from_the_suggestion_except_for_a_test_shot(browser, url, trained):
    with create_page(browser, url) as page:
        sign_in(page, url)
        open_route(page, "/shots/golem/42?edit=assisted")
        page.get_by_text(f"Model-labelled suggestion of alarm {trained.run}").wait_for()
        page.mouse.click(*get_plot_point(page, 0.5))
        page.get_by_text("Corrected suggestion").wait_for()
        page.keyboard.press("Control+z")
        page.get_by_label("Note").fill(MARKUP)
        save_labels(page)
        assert MARKUP in page.locator(".history").text_content()
        click_button(page, "Done")
        assert "model-labelled" in page.locator(".editor").text_content()

        open_route(page, f"/shots/golem/{trained.test_shot}?edit=assisted")
        assert "threshold" not in page.locator("main").text_content()
        assert page.get_by_text("Use suggestion").count() == 0


def test_concurrent_edits_show_a_conflict_and_keep_both(browser, url, trained):
    with (
        create_page(browser, url) as first_page,
        create_page(browser, url, expected_errors=["409"]) as second_page,
    ):
        for page, author in ((first_page, "first"), (second_page, "second")):
            sign_in(page, url)
            open_route(page, f"/shots/golem/{trained.train_shot}?edit=assisted")
            page.get_by_label("Author").fill(author)
        click_button(first_page, "Normal shot")
        save_labels(first_page)
        second_page.mouse.click(*get_plot_point(second_page, 0.5))
        second_text = get_draft_text(second_page)
        click_button(second_page, "Save")
        assert "first saved this shot" in second_page.get_by_role("alert").text_content()
        assert get_draft_text(second_page) == second_text
        click_button(second_page, "Keep mine")
        second_page.get_by_text("Saved.").wait_for()
        entries = second_page.locator(".history li").all_text_contents()
        assert [second_text in entry for entry in entries] == [True, True, False]
        assert entries[2].startswith("normal")


def test_states_and_elms_are_edited_with_mouse_and_keyboard(browser, format1_root):
    with run_server(format1_root) as (_, url), create_page(browser, url) as page:
        sign_in(page, url)
        open_route(page, "/shots/simulated-east/2?edit=blind")
        click_button(page, "4 large_elm")
        drag_across_plot(page, 0.1, 0.2)
        drag_across_plot(page, 0.2, 0.25)
        page.mouse.move(*get_plot_point(page, 0.9))
        page.keyboard.press("0")
        click_button(page, "ELMs")
        for fraction in (0.6, 0.7):
            page.mouse.click(*get_plot_point(page, fraction))
        page.keyboard.press("e")
        save_labels(page)
    with create_client(format1_root) as client:
        labels = get_json(client, "devices/simulated-east/shots/2/labels")["edited"]
    start, end, state = labels["states"][1]
    assert (start, end, state) == (
        pytest.approx(0.15, abs=5e-3),
        pytest.approx(0.375, abs=5e-3),
        "large_elm",
    )
    assert labels["states"][-1][1] == pytest.approx(1.35, abs=5e-3)
    assert labels["elm_times"] == [pytest.approx(0.9, abs=0.015)]


def test_page_of_another_origin_cannot_read_or_write(browser, url):
    other_url = url.replace("127.0.0.1", "localhost")
    script = """async url => {
        const path = url + "api/v1/devices/golem/shots/3/labels";
        const edit = {labels: {disruption: {t_disrupt: null}}, author: "a", expected_revision: 0};
        const headers = {"Content-Type": "application/json"};
        const requests = [
            {credentials: "include"},
            {method: "PUT", body: JSON.stringify(edit), headers},
        ].map(options => fetch(path, options));
        return (await Promise.allSettled(requests)).map(result => result.status);
    }"""
    with browser.new_context() as context:
        sign_in(context.new_page(), url)
        page = context.new_page()
        page.route(other_url, lambda route: route.fulfill(content_type="text/html", body=""))
        page.goto(other_url)
        assert page.evaluate(script, url) == ["rejected", "rejected"]
