"""Walks every URL, so that one added later is held to the same rules without being listed here."""

import re

import httpx
import pytest
from django.apps import apps
from django.contrib.auth.models import Group, User
from django.urls import URLResolver, get_resolver

from feedback.models import Alert, Feedback, Settlement
from feedback.settling.settle import settle
from routing import clock
from routing.models import Decision, Outcome, PromptText
from tests.support.making import edit, make_decisions, make_task

PUBLIC = {"/login/", "/logout/", "/admin/login/", "/favicon.ico"}
BESIDE_THE_API = [("GET", "/metrics"), ("GET", "/v1/models"), ("POST", "/v1/chat/completions")]
PROMPT = "Question 0 about topic"


def routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern)
        yield from routes(entry, route) if isinstance(entry, URLResolver) else [route]


@pytest.fixture
def decision(task, small):
    edit(task, audit_rate=1)
    [made] = make_decisions(task, 1, reference="m1", user="u1")
    settle()
    Alert.objects.create(pk=1, task=task, kind="divergence", title="About support", opened_at=clock.now())
    return made


def filled(route, decision):
    def value(parameter):
        name = parameter[0]
        if "slug" in name:
            return "support"
        return str(decision.id) if re.search("uuid|decision|[<{]id", name) else "1"

    return re.sub(r"<[^>]+>|\{\w+}", value, route)


@pytest.fixture
def pages(decision):
    found = [filled(route, decision) for route in routes() if not route.startswith("/api/") and "(?P" not in route]
    assert len(found) > 40
    return found


def stored():
    changing = (model for model in apps.get_models(True) if model._meta.app_label in ("routing", "feedback"))
    return {model: list(model._base_manager.order_by("pk").values_list()) for model in changing}


def test_a_stranger_is_sent_to_log_in_from_every_page(client, pages):
    for page in set(pages) - PUBLIC:
        for reply in (client.get(page), client.post(page)):
            assert reply.status_code in (302, 405), page
            assert reply.status_code == 405 or "login" in reply["Location"] or page == "/admin/logout/", page


@pytest.mark.parametrize("role", [None, "Viewers", "Reviewers", "Operators"])
def test_each_role_gets_what_it_may_and_no_more(client, pages, decision, role):
    user = User.objects.create_user("someone", is_staff=True)
    user.groups.set(Group.objects.filter(name=role))
    before, saw_text, opened = stored(), False, set()
    words = {"satisfied": "true", "verdict": "yes", "decision": decision.id, "action": "acknowledge", "target": "50%"}
    for page in pages:
        client.force_login(user)
        reply = client.get(page)
        assert reply.status_code < 500, page
        assert "script-src 'self'" in reply["Content-Security-Policy"], page
        saw_text |= PROMPT.encode() in b"".join(reply)
        opened |= {page} if reply.status_code == 200 else set()
        assert client.post(page, words).status_code < 500, page
    changed = {model for model, rows in stored().items() if rows != before[model]}

    assert saw_text == (role in ("Reviewers", "Operators"))
    assert ("/tasks/support/" in opened) == (role is not None)
    assert ("/admin/routing/apikey/add/" in opened) == (role == "Operators")
    assert not any(page.startswith("/admin/auth/") for page in opened)
    if role != "Operators":
        assert {model.__name__ for model in changed} <= ({"Feedback", "Unsettled"} if role == "Reviewers" else set())


def test_every_call_needs_a_key_and_another_tasks_key_learns_and_changes_nothing(web, small, decision):
    described = httpx.get(f"{web.url}/api/v1/openapi.json").json()["paths"]
    calls = [(method.upper(), filled(path, decision)) for path, methods in described.items() for method in methods]
    calls += [*BESIDE_THE_API, ("POST", "/api/public/scores"), ("DELETE", "/api/public/scores/1")]
    stranger, about = web.client(tasks=[make_task("other", [small])]), str(decision.id)
    bodies = [
        {"task": "support", "prompt": "Hi"},
        {"model": "support", "messages": [{"role": "user", "content": "Hi"}]},
        {"input_tokens": 1, "output_tokens": 1},
        {"decision": about, "input_tokens": 1, "output_tokens": 1},
        {"decision": about, "signal": "thumbs_down"},
        {"reference": "m1", "signal": "audit", "satisfied": False},
        {"traceId": about, "name": "thumbs", "value": 0},
        {"user": "u1"},
    ]
    for method, path in calls:
        assert httpx.request(method, web.url + path, verify=False).status_code == 401, path
        for body in [None] if method == "GET" else [*bodies, {"items": bodies}]:
            reply = stranger.request(method, path, json=body)
            assert reply.status_code < 500, path
            assert method != "GET" or reply.is_error or "support" not in reply.text, path
    settle()
    assert (Decision.objects.count(), Outcome.objects.count(), PromptText.objects.count()) == (1, 0, 1)
    assert not Feedback.objects.filter(decision=decision).exists()
    assert Settlement.objects.values_list("rating", "reviewer").get() == (None, None)


@pytest.mark.parametrize("page", ["/login/", "/admin/login/"])
def test_logins_are_throttled(client, db, page):
    User.objects.create_superuser("operator", password="the right password")
    for _ in range(5):
        client.post(page, {"username": "operator", "password": "a guess"})
    assert client.post(page, {"username": "operator", "password": "the right password"}).status_code == 429
    elsewhere = client.post(page, {"username": "operator", "password": "the right password"}, REMOTE_ADDR="127.0.0.2")
    assert elsewhere.status_code == 302
