"""A real Celery worker, with tasks that would hold it up if they could."""

from slarconsole.celery import app
from tests.support.load import CONFIGURATION
from tests.support.provider import Gate, after, says
from tests.support.waiting import eventually

PASS = '{"reason": "Right.", "satisfied": true}'
HUNG = [f"hung-{number}" for number in range(2 * app.conf.worker_concurrency)]


def test_more_hung_judges_than_threads_hold_up_no_other_task_and_their_verdicts_outlast_a_stop(installation, provider):
    provider.usual["hung"], provider.usual["quick"] = after(gate := Gate(), says(PASS)), says(PASS)
    judges = "".join(
        f'[models.{name}]\ninput_usd_per_mtok = 1\noutput_usd_per_mtok = 1\nbase_url = "{provider.url}"\n'
        for name in ("hung", "quick")
    )
    tasks = "".join(
        f'[tasks.{slug}]\ntarget = 0.7\nmodels = ["small"]\naudit_rate = 1\njudge_model = "{slug.split("-")[0]}"\n'
        for slug in (*HUNG, "quick")
    )
    installation.apply(CONFIGURATION + judges + tasks)
    server = installation.serve()
    api = installation.client(server)

    def answer(slug):
        decision = api.post("/api/v1/route", json={"task": slug, "prompt": "Hi"}).json()
        outcome = {"input_tokens": 1, "output_tokens": 1, "response": "Hello"}
        api.post(f"/api/v1/decisions/{decision['id']}/outcome", json=outcome).raise_for_status()

    for slug in HUNG:
        answer(slug)
    eventually(lambda: len(provider.calls) == len(HUNG))
    answer("quick")
    eventually(lambda: api.get("/api/v1/tasks/quick").json()["audits"] == 1)
    assert not any(call.hung_up for call in provider.calls)

    (worker,) = (child for child in server.children() if "worker" in child.cmdline())
    worker.terminate()
    gate.set()
    eventually(lambda: all(api.get(f"/api/v1/tasks/{slug}").json()["audits"] == 1 for slug in HUNG), every_s=0.5)
    assert len(provider.calls) == len(HUNG) + 1
    assert "Traceback" not in server.output()
