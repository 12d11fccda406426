"""Headless Chromium pages that fail on a console error, a dialog or an outside request."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

ARE_PLOTS_DRAWN = """() => [...document.querySelectorAll('.plot, .timeline-plot')].every(plot =>
    plot.closest('details:not([open])') || plot.querySelector('.main-svg .trace, .main-svg .hm'))"""
TIMEOUT_MS = 120_000


@contextmanager
def launch_browser():
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@contextmanager
def create_page(browser, base_url, width=1280, *, expected_errors=()):
    """Yield a page in a new context. A console error must contain one of `expected_errors`."""
    errors = []

    def record_console_error(message):
        if message.type == "error" and not any(text in message.text for text in expected_errors):
            errors.append(message.text)

    def record_outside_request(request):
        if not request.url.startswith(("data:", "blob:", base_url)):
            errors.append(f"request to {request.url}")

    def record_dialog(dialog):
        if dialog.type != "beforeunload":
            errors.append(f"dialog: {dialog.message}")
        dialog.accept()

    with browser.new_context(viewport={"width": width, "height": 860}) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", record_dialog)
        page.on("console", record_console_error)
        page.on("request", record_outside_request)
        yield page
    assert errors == []


def wait_until_rendered(page):
    """Wait until nothing is loading and all plots are drawn, and check that the page fits."""
    page.wait_for_function("() => !document.querySelector('.loading, [aria-busy=true]')")
    page.wait_for_function(ARE_PLOTS_DRAWN)
    page_width = page.evaluate("() => document.documentElement.scrollWidth")
    assert page_width <= page.viewport_size["width"]


@contextmanager
def open_page(path, width):
    """Yield the rendered page of the HTML file at `path`."""
    with launch_browser() as browser, create_page(browser, path.as_uri(), width) as page:
        page.goto(path.as_uri())
        wait_until_rendered(page)
        yield page
