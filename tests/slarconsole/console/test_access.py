import gzip

import pytest
from django.contrib.auth.models import User
from django.urls import reverse

from feedback.models import Feedback
from tests.support.console import PASSWORD, audits, client_of, text_of

TASK = "/tasks/support/"
READ = ["/", TASK, f"{TASK}charts/", f"{TASK}planner/", "/decisions/", "/report/", "/report.csv", "/system/", "/pulse/"]
REVIEW = ["/review/", f"{TASK}review/"]


def statuses(client, paths):
    return {client.get(path).status_code for path in paths}


def test_strangers_are_sent_to_the_login_page(client, task):
    assert all(client.get(path).url == f"/login/?next={path}" for path in READ + REVIEW)


def test_a_live_page_reloads_once_its_session_has_ended(client, task):
    assert client.get("/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_an_account_without_a_group_is_told_what_it_lacks(task):
    client = client_of("None")
    assert statuses(client, READ + REVIEW) == {403}
    assert "Viewers, Reviewers or Operators" in client.get("/").text


def test_viewers_read_but_do_not_review(viewer, task):
    (audit,) = audits(task, 1)
    assert statuses(viewer, READ) == {200}
    assert statuses(viewer, REVIEW) == {403}
    assert viewer.post(f"{TASK}review/verdict/", {"action": "yes", "decision": audit.pk}).status_code == 403
    assert not Feedback.objects.exists()


def test_every_page_opens_on_a_task_without_traffic(operator, task):
    assert statuses(operator, READ + REVIEW) == {200}


def test_only_reviewers_see_prompts_and_responses(viewer, reviewer, task):
    path = f"/decisions/{audits(task, 1)[0].pk}/"
    assert "Question 0" in text_of(reviewer.get(path))
    assert "An answer" in text_of(reviewer.get(path))
    assert "Question 0" not in viewer.get(path).text
    assert "An answer" not in viewer.get(path).text


def test_only_operators_are_offered_the_edit_form(reviewer, operator, task):
    form = reverse("admin:routing_task_change", args=[task.pk])
    assert form in operator.get(TASK).text
    assert form not in reviewer.get(TASK).text


@pytest.mark.parametrize("path", ["/tasks/unknown/", "/decisions/01900000-0000-7000-8000-000000000000/", "/nowhere/"])
def test_an_unknown_address_gets_the_consoles_own_page(viewer, path):
    reply = viewer.get(path)
    assert (reply.status_code, "Nothing is here" in reply.text) == (404, True)


def test_plotly_is_served_compressed_and_for_keeps(viewer):
    reply = viewer.get(reverse("plotly"), headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(reply.content) == viewer.get(reverse("plotly")).content
    assert "immutable" in reply["Cache-Control"]


@pytest.mark.parametrize("role", ["Viewers", "Reviewers"])
def test_anyone_changes_their_own_password(db, role):
    client, new = client_of(role), dict.fromkeys(("new_password1", "new_password2"), "another long phrase")
    assert 'href="/password/"' in client.get("/").text
    assert "entered incorrectly" in text_of(client.post("/password/", new | {"old_password": "wrong"}))
    assert "is changed" in text_of(client.post("/password/", new | {"old_password": PASSWORD}, follow=True))
    assert User.objects.get().check_password("another long phrase")
