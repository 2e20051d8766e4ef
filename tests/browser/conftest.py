"""Real Chromium against the real server. Any error in a page's console fails its test."""

import os
import shutil

import pytest
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests.support.console import PASSWORD, make_user

PATIENCE_MS = 30_000
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def chromium():
    """For one module only: while Playwright lives, its event loop holds this thread."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on PATH.")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # The loop is idle whenever a test uses the ORM.
        expect.set_options(timeout=PATIENCE_MS)
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)
        connections.close_all()


@pytest.fixture
def page(chromium, web):
    """An operator's tab, signed in through the login form."""
    context = chromium.new_context(
        base_url=web.url, timezone_id="Asia/Tokyo", permissions=["clipboard-read", "clipboard-write"]
    )
    tab = context.new_page()
    tab.errors = []
    tab.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    tab.on("request", lambda request: request.url.startswith(web.url) or tab.errors.append(request.url))
    tab.goto("/")
    tab.get_by_label("Username").fill(make_user("Operators").username)
    tab.get_by_label("Password").fill(PASSWORD)
    tab.keyboard.press("Enter")
    tab.wait_for_url("/")
    yield tab
    errors = list(tab.errors)
    context.close()
    assert errors == []
