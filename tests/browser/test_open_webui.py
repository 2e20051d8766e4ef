"""The manual's recipe, with a user in a real Open WebUI."""

import json
import os
import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from feedback.models import Settlement
from feedback.settling.settle import settle
from routing.models import Decision
from tests.support.making import edit, make_task
from tests.support.other_servers import program, serving
from tests.support.waiting import eventually

pytestmark = pytest.mark.browser
MANUAL = (Path(__file__).parents[2] / "docs/integrations.md").read_text()
RECIPE = MANUAL.split("## Open WebUI")[1]


def block(language, text):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture
def keys(web, provider, task, small, large):
    """The chats' and the chores'."""
    for model in (small, large):
        edit(model, base_url=provider.url)
    chores = make_task("chores", [small, large], pinned_model=small)
    secrets = [web.client(tasks=[each]).secret for each in (task, chores)]
    web.refresh()
    return secrets


@pytest.fixture
def open_webui(web, keys, tmp_path):
    (folder := tmp_path / "open-webui").mkdir()
    settings = {
        "PATH": os.environ["PATH"],
        "DATA_DIR": str(folder),
        "OFFLINE_MODE": "true",
        "ANONYMIZED_TELEMETRY": "false",
        "ENABLE_OLLAMA_API": "false",
        "RAG_EMBEDDING_ENGINE": "openai",
        "ENABLE_API_KEYS": "true",
        "OPENAI_API_BASE_URL": f"{web.url}/v1",
        "OPENAI_API_BASE_URLS": f"{web.url}/v1;{web.url}/v1",
        "OPENAI_API_KEYS": ";".join(keys),
        "TASK_MODEL_EXTERNAL": "chores",
        "OPENAI_API_CONFIGS": json.dumps({"0": {"headers": json.loads(block("json", RECIPE))}}),
    }
    with serving([program("TEST_OPEN_WEBUI"), "serve"], folder, env=settings, cwd=folder) as url:
        yield url


def test_a_regenerate_and_a_thumb_reach_their_answers_and_no_other(open_webui, keys, chromium, web, task, monkeypatch):
    account = {"name": "Administrator", "email": "admin@example.com", "password": "only-for-this-test"}
    token = httpx.post(f"{open_webui}/api/v1/auths/signup", json=account).json()["token"]
    chores = Decision.objects.exclude(task=task)
    with chromium.new_context() as context:
        context.add_init_script(f"localStorage.token = {token!r}")
        page = context.new_page()
        page.goto(f"{open_webui}/?model=support")
        page.get_by_role("button", name="Okay, Let's Go!").click()
        page.locator("#chat-input").fill("What is the capital of France?")
        page.keyboard.press("Enter")
        page.get_by_label("Regenerate").last.click()
        page.get_by_text("Try Again").click()
        expect(page.get_by_text("2/2")).to_be_visible()
        with page.expect_response("**/evaluations/feedback"):
            page.get_by_label("Good Response").click()
        eventually(lambda: chores.count() >= 6)

    made = httpx.post(f"{open_webui}/api/v1/auths/api_key", headers={"Authorization": f"Bearer {token}"})
    monkeypatch.setenv("WEBUI_KEY", made.json()["api_key"])
    monkeypatch.setenv("SLAR_KEY", keys[0])
    script = block("python", MANUAL) + block("python", RECIPE)
    exec(script.replace("http://127.0.0.1:8000", web.url).replace("http://127.0.0.1:3000", open_webui), {})
    settle(), settle()
    ratings = Settlement.objects.order_by("pk").values_list("rating", flat=True)
    assert list(ratings.filter(task=task)) == [False, True]
    assert set(ratings.exclude(task=task)) == {None}
