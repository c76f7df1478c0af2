"""A page in headless Chromium that fails the test on any error, dialog or outside request."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

HOSTILE_IDS = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</title></svg><h1>pwned</h1>",
    "'; DROP TABLE requests; --",
    "../../etc/passwd",
    "=HYPERLINK(A1)&id=1#x",
    "{{ 7 * 7 }}",
    "007",
    "7",
]


@contextmanager
def browser():
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert executable, "install Chromium, or name it in $CHROMIUM"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable)
        try:
            yield chromium
        finally:
            chromium.close()


@contextmanager
def watched_page(chromium, origin, **options):
    faults = []
    with chromium.new_context(viewport={"width": 1240, "height": 900}, **options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        yield page
    assert not faults
