"""Chromium on the page. Any script error, or any request to another host, fails the test."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PATIENCE_MS = 200_000


@contextmanager
def browsing(url):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    faults, url = [], str(url)

    def note_request(request):
        if not request.url.removeprefix("blob:").startswith(url):
            faults.append(request.url)

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_QUIET)
        page = browser.new_page(
            base_url=url,
            viewport={"width": 1440, "height": 900},
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("request", note_request)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.goto("/")
        yield page
        browser.close()
    assert not faults


def field(page, name):
    return page.get_by_label(name, exact=True).and_(page.locator("textarea"))


def run(page):
    """Return what the page says when it has finished."""
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#progress")).to_be_hidden()
    return page.locator("#status").inner_text()
