"""Reports in headless Chromium. `check_page(path)` is what every report must pass."""

import os
import shutil
from contextlib import contextmanager

import pytest

WIDE, NARROW = {"width": 1200, "height": 900}, {"width": 390, "height": 800}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def opened(*paths):
    """A tab on the last of `paths`, each of which is checked wide and narrow. Any request or error fails the test."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("SALTRAIN_NEEDS_BROWSER") else pytest.skip)("chromium is not on PATH")
    faults, own = [], [path.resolve().as_uri() for path in paths]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=QUIET) as browser:
        tab = browser.new_context(viewport=WIDE, offline=True).new_page()
        tab.on("request", lambda request: request.url.startswith(("data:", *own)) or faults.append(request.url))
        tab.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        for address in own:
            tab.goto(address)
            for size in (NARROW, WIDE):
                tab.set_viewport_size(size)
                tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
                tab.evaluate("Promise.all([...document.images].map(image => image.decode()))")
                assert tab.evaluate("document.documentElement.scrollWidth") <= size["width"], address
        yield tab
    assert not faults, faults


def check_page(*paths):
    with opened(*paths) as tab:
        assert tab.locator(".finding").inner_text().strip()
