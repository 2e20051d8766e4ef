"""Wrote the files beside it. It runs only in a checkout of release 0.1.0 (commit 0848916), and its traffic is made up.

SLAR_DATA_DIR=EMPTY_FOLDER DJANGO_SETTINGS_MODULE=slarconsole.settings PYTHONPATH=. python write.py OUTPUT_FOLDER
"""

import json
import shutil
import sys
import tarfile
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from uuid import UUID

START = datetime(2026, 12, 1, 6, tzinfo=UTC)
PERIOD = datetime(2026, 12, 1, tzinfo=UTC), datetime(2026, 12, 3, tzinfo=UTC)
EASY, HARD = "hello thanks please greet the team", "prove the integral of this matrix converges"
INSTRUCTIONS = "You are the assistant of a shop. Be brief and polite, and never promise a refund."


def write(output):
    import numpy as np
    from django.conf import settings
    from django.contrib.auth.models import User
    from django.db import connection
    from feedback.alerts.watching import watch
    from feedback.exclusions import apply_exclusions
    from feedback.judge.judging import judge
    from feedback.labels import new_feedback
    from feedback.reports import reports_for
    from routing.deciding import Ask, decide
    from routing.directory import load_directory
    from routing.outcomes import outcome_records
    from slarconsole.backups import back_up
    from slarconsole.store import migrate_if_needed

    from feedback.learning import learn
    from feedback.models import Alert, Exclusion, Feedback, Signal, Source
    from feedback.settling.settle import settle
    from routing import clock
    from routing.log.records import write_records
    from routing.log.spool import Spool
    from routing.models import ApiKey, Decision, LanguageModel, Outcome, Task
    from routing.prompts import estimate_tokens, text_of
    from tests.support.making import edit, make_model, make_task
    from tests.support.provider import Provider, says
    from tests.support.traffic import move_clock

    migrate_if_needed()
    move_clock(START)
    provider, rng, engine_rng = Provider(), Random(0), np.random.default_rng(0)

    async def verdict(request, call):
        satisfied = "Right" in json.loads(call.body["messages"][1]["content"])["answer"]
        return await says(json.dumps({"reason": "Checked.", "satisfied": satisfied}))(request, call)

    provider.usual["referee"] = verdict
    small, large = make_model("small", 0.2), make_model("large", 3.0, cached_input_usd_per_mtok=0.3)
    referee = make_model("referee", 1.0, base_url=provider.url)
    settings_of_support = {"judge_model": referee, "audit_rate": 0.2, "monthly_budget_usd": 0.5, "feedback_wait_s": 60}
    support = make_task("support", [small, large], 0.75, **settings_of_support)
    pinned = make_task("pinned", [small, large], pinned_model=large)
    for model in (Task, LanguageModel):
        model.history.update(history_date=START - timedelta(hours=1))
    User.objects.create_superuser("operator", password="format one")
    key, _ = ApiKey.issue("application")

    def asks_of(prompts):
        texts = [
            text_of([{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": each}])
            for each in prompts
        ]
        return [Ask(text, estimate_tokens(text), [True, True], key.pk, user=f"u{rng.randrange(60)}") for text in texts]

    def traffic(task, count):
        kinds = [rng.choice((EASY, HARD)) for _ in range(count)]
        asks = asks_of(" ".join(rng.choices(kind.split(), k=6)) for kind in kinds)
        live, now = load_directory().live[task.slug], clock.now()
        for kind, decided in zip(kinds, decide(live, asks, now=now, rng=engine_rng), strict=True):
            model, about = decided.ranking[0], {"decision_id": decided.decision.id}
            happy = rng.random() < (0.4 if (model, kind) == (small, HARD) else 0.93)
            tokens = {"input_tokens": 3000, "cached_tokens": 2800 * (model == large), "output_tokens": 100}
            yield from decided.records
            outcome = Outcome(reported_at=now, latency_ms=400, **tokens, **about)
            yield from outcome_records(outcome, task, model, "Right." if happy else "Wrong.")
            if rng.random() < (0.05 if happy else 0.4):
                yield new_feedback(Signal.THUMBS_UP if happy else Signal.THUMBS_DOWN, at=now, key_id=key.pk, **about)
            if decided.decision.audit and rng.random() < 0.3:
                yield new_feedback(Signal.AUDIT, at=now, source=Source.REVIEWER, satisfied=happy, **about)

    def run_jobs():
        move_clock(clock.now() + timedelta(minutes=90))
        for job in (settle, judge, settle, apply_exclusions, settle, apply_exclusions):
            job()
        learn(rng=engine_rng)
        watch()

    def figures():
        reports = reports_for([pinned, support], *PERIOD)
        names = ("requests", "failed", "model_usd", "judge_usd", "excluded", "capped", "status")
        return {
            "decisions": Decision.objects.count(),
            "feedback": Feedback.objects.count(),
            "open_alerts": sorted(Alert.objects.open().values_list("kind", flat=True)),
            "reports": {
                each.task.slug: {name: getattr(each, name) for name in names}
                | {"assessment": asdict(each.assessment), "saving_usd": each.saving.usd}
                for each in reports
            },
        }

    for step in range(15):
        write_records([*traffic(support, 100), *traffic(pinned, 4)])
        if step == 8:
            Exclusion.objects.create(user="u7", reason="A load test")
        run_jobs()
    # This release takes an application's own UUID for a decision's id, and never counts the complaint.
    own_id = "3f2b8c1e-5d4a-4b6f-9a7c-0e1d2c3b4a59"
    (ask,) = asks_of([EASY])
    ask.reference = own_id
    (decided,) = decide(load_directory().live["pinned"], [ask], now=clock.now(), rng=engine_rng)
    outcome = Outcome(decision_id=decided.decision.id, reported_at=clock.now(), input_tokens=3000, output_tokens=100)
    complaint = new_feedback(Signal.THUMBS_DOWN, at=clock.now(), key_id=key.pk, decision_id=UUID(own_id))
    write_records([*decided.records, *outcome_records(outcome, pinned, large, None), complaint])
    run_jobs()
    edit(referee, enabled=False)
    provider.stop()

    probes = decide(load_directory().live["support"], asks_of([EASY, HARD]), now=clock.now(), rng=engine_rng)
    expected = {
        "written_at": clock.now().isoformat(),
        "instructions": INSTRUCTIONS,
        "predicted": {
            prompt: {LanguageModel.objects.get(pk=each.model_id).name: each.predicted for each in d.decision.candidates}
            for prompt, d in zip((EASY, HARD), probes, strict=True)
        },
        "stored": figures(),
    }
    spool, files = Spool(settings.DATA_DIR / "spool.sqlite3", max_bytes=2**24), settings.DATA_DIR / "files"
    for _ in range(3):
        spool.append(list(traffic(support, 10)))
    files.mkdir()
    back_up(files / "slar.backup")
    connection.close()
    for name in ("slarconsole.sqlite3", "spool.sqlite3"):
        shutil.copy(settings.DATA_DIR / name, files)
    with tarfile.open(output / "files.tar.xz", "w:xz") as archive:
        for path in sorted(files.iterdir()):
            archive.add(path, path.name)
    move_clock(clock.now() + timedelta(hours=1))
    while spool.drain(write_records):
        settle()
    expected["drained"] = figures()
    (output / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    import django

    django.setup()
    write(Path(sys.argv[1]))
