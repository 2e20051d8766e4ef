import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from feedback import tasks
from feedback.examples import uploads
from feedback.learning.job import learn
from feedback.models import Example, PaidReply, PromptUpload
from tests.support.console import text_of
from tests.support.evaluating import connect, questions
from tests.support.making import later
from tests.support.provider import Gate, after, says
from tests.support.waiting import eventually

URL = "/tasks/support/examples/"
RESULTS = "prompt,model,score,output_tokens\n" + "".join(
    f"Question {n},small,{n % 2},10\nQuestion {n},large,1,10\n" for n in range(40)
)


def send(client, action, name, text):
    return client.post(URL, {"action": action, "file": SimpleUploadedFile(name, text.encode())}, follow=True)


def act(client, action, **fields):
    fields = {"upload": PromptUpload.objects.get().pk, "cap_usd": 5, "max_tokens": 100} | fields
    return client.post(URL, {"action": action, **fields}, follow=True)


@pytest.fixture
def proposed(transactional_db, task, provider, operator):
    connect(task, provider)
    return send(operator, "propose", "prompts.txt", questions(20))


def test_only_operators_may_look_or_upload(task, viewer, reviewer):
    for client in (viewer, reviewer):
        assert client.get(URL).status_code == send(client, "import", "r.csv", RESULTS).status_code == 403
    assert not Example.objects.exists()


def test_results_are_imported_and_the_page_reloads_once_they_are_learned(task, operator):
    page = text_of(send(operator, "import", "r.csv", RESULTS))
    assert "Stored 80 examples" in page and "small 40 50.0%" in page and "is learning" in page
    assert "HX-Refresh" not in operator.get(f"{URL}?waits_for=learning", headers={"HX-Request": "true"})
    learn()
    assert "HX-Refresh" in operator.get(f"{URL}?waits_for=learning", headers={"HX-Request": "true"})
    assert "75% (now)" in text_of(operator.get(URL))


def test_a_bad_file_is_explained_and_its_text_stays_text(task, operator):
    reply = send(operator, "import", "<i>r.csv", f"{RESULTS}One more,small,<script>,10\n")
    assert reply.status_code == 400 and "<p>&lt;i&gt;r.csv: line 82" in reply.text and "&lt;script&gt;" in reply.text
    assert "larger than 10 MB" in send(operator, "import", "r.csv", RESULTS * 6000).text
    assert not Example.objects.exists()


def test_prompts_cost_nothing_until_they_are_started_under_a_cap_that_covers_the_estimate(proposed, operator, provider):
    assert "Estimate: About $" in text_of(proposed)
    assert "above the cap" in act(operator, "start", cap_usd=0.0001).text
    assert act(operator, "start", cap_usd="nan").status_code == act(operator, "start", upload=0).status_code == 400
    tasks.evaluate()
    assert provider.calls == []


def test_the_job_evaluates_started_prompts_and_then_forgets_them(proposed, operator, provider):
    assert "0 of 40 replies" in text_of(act(operator, "start"))
    assert "under way" in send(operator, "propose", "more.txt", questions(1)).text
    tasks.evaluate()
    page = text_of(operator.get(URL))
    assert "Scored 40 of 40" in page and "small 20 50.0%" in page and "model-labelled" in page
    assert PromptUpload.objects.get().prompts == "" and len(provider.calls) == 80


def in_thread(work, *arguments):
    try:
        work(*arguments)
    finally:
        connection.close()


@pytest.mark.parametrize("by_operator", [True, False])
def test_a_stopped_evaluation_goes_on_without_paying_twice(proposed, operator, provider, by_operator):
    provider.script("large", after(gate := Gate(), says("Right, at length")))
    act(operator, "start")
    with ThreadPoolExecutor(1) as worker:
        running = worker.submit(in_thread, uploads.run_next, shutting_down := threading.Event())
        eventually(lambda: PromptUpload.objects.get().replies_done == 38)
        tasks.evaluate()  # A second worker leaves it alone.
        act(operator, "stop") if by_operator else shutting_down.set()
        gate.set()
        running.result()
    assert not Example.objects.exists()
    if by_operator:
        act(operator, "start")
    tasks.evaluate()
    assert (Example.objects.count(), len(provider.calls)) == (40, 80)


def test_what_a_dead_worker_may_have_spent_counts_against_the_cap(proposed, operator, provider):
    act(operator, "start", cap_usd=1)
    PromptUpload.objects.update(spent_usd=1, leased_until=later(seconds=-1))
    tasks.evaluate()
    assert provider.calls == [] and "Stopped at the cap" in text_of(operator.get(URL))


def test_prompts_and_replies_expire_with_the_tasks_text_and_examples_stay(proposed, operator):
    act(operator, "start")
    tasks.evaluate()
    for model in (PaidReply, PromptUpload):
        model.objects.update(created_at=later(days=-31))
    tasks.delete_expired()
    assert [model.objects.count() for model in (PaidReply, PromptUpload, Example)] == [0, 0, 40]
