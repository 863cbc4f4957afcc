"""Serves the built site to Chromium. Run by `make test-browser`, and not by plain `pytest`."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tools.source.pages import ROOT

HTML = Path(os.environ.get("BOOK_HTML", ROOT / "_build/html"))
PATIENCE = 120_000  # milliseconds: typesetting a chapter can hold a busy machine for a minute
expect.set_options(timeout=PATIENCE)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def site():
    """The address of the built site."""
    assert (HTML / "index.html").exists(), "build the site first, with `make book`"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=HTML)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    """The Chromium named by CHROMIUM, or the one on PATH, or else Playwright's own."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def new_page(browser):
    """Opens tabs with Playwright's options, and closes them after the test."""
    before = set(browser.contexts)

    def open_tab(**options):
        page = browser.new_page(**options)
        page.set_default_timeout(PATIENCE)
        return page

    yield open_tab
    for context in set(browser.contexts) - before:
        context.close()
