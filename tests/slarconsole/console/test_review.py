import pytest

from feedback.models import Feedback, Settlement
from feedback.reporting.task_status import task_statuses
from feedback.settling.settle import settle
from routing.models import PromptText, ResponseText
from tests.support.console import audited, audits, client_of, text_of
from tests.support.making import edit, later, make_decisions, make_task, rate

PAGE = "/tasks/support/review/"


def press(client, page, action):
    shown = page.context["prompt"]
    sent = {"action": action, "decision": shown.pk if shown else ""}
    sent |= {name: page.context[name] for name in ("done", "control")}
    return client.post(f"{PAGE}verdict/", sent, follow=True)


def test_thirty_verdicts_verify_a_task_and_no_audit_comes_twice(reviewer, task):
    drawn, page, seen = audits(task, 30), reviewer.get(PAGE), []
    assert "Enough audits are waiting" in text_of(page)
    while page.context["prompt"]:
        seen.append(page.context["prompt"].transcript)
        page = press(reviewer, page, "yes")
    settle()
    assert len(set(seen)) == len(seen) == len(drawn)
    assert seen != sorted(seen, key=lambda text: int(text.split()[1]))
    assert task_statuses([task])[0].status == "holding"
    assert "Nothing is waiting" in text_of(page)


def test_a_reviewer_is_blind_to_the_model_and_the_thumbs(reviewer, task, small, large):
    edit(small, name="model-one")
    edit(large, name="model-two")
    rate(audits(task, 1), "thumbs_down")
    settle()
    page = text_of(reviewer.get(PAGE))
    assert "Question 0" in page
    assert not any(hint in page.lower() for hint in ("model-one", "model-two", "complaint", "predicted"))


@pytest.mark.parametrize("between", [settle, bool])
def test_undo_takes_verdicts_back_and_shows_their_audits_again(reviewer, task, between):
    audits(task, 5)
    first = reviewer.get(PAGE)
    second = press(reviewer, first, "no")
    third = press(reviewer, second, "yes")
    between()
    once = press(reviewer, third, "undo")
    twice = press(reviewer, once, "undo")
    assert [page.context["prompt"] for page in (once, twice)] == [page.context["prompt"] for page in (second, first)]
    settle()
    assert task_statuses([task])[0].assessment.audits == 0


def test_undo_leaves_a_colleagues_later_verdict(reviewer, task):
    audits(task, 1)
    page = reviewer.get(PAGE)
    after = press(reviewer, page, "no")
    press(client_of("Reviewers", "colleague"), page, "yes")
    press(reviewer, after, "undo")
    settle()
    assert task_statuses([task])[0].assessment.audits == 1


def test_undo_brings_back_a_colleagues_earlier_verdict(reviewer, task):
    audits(task, 1)
    page = reviewer.get(PAGE)
    press(client_of("Reviewers", "colleague"), page, "yes")
    undone = press(reviewer, press(reviewer, page, "no"), "undo")
    settle()
    assert Settlement.objects.get().reviewer is True
    assert "A colleague's verdict on it stands" in text_of(undone)


def test_routed_audits_come_first_and_the_control_groups_are_counted_apart(reviewer, task):
    edit(task, rollout=0.1)
    routed = {each.pk for each in audits(task, 60) if each.routed}
    page = reviewer.get(PAGE)
    assert 0 < len(routed) < 15 and f"to verify the task {len(routed)} " in text_of(page)
    assert "Enough audits are waiting" not in text_of(page)
    for _ in routed:
        assert page.context["prompt"].pk in routed and "do not count" not in text_of(page)
        page = press(reviewer, page, "yes")
    assert "are of the control group, so they do not count towards the 30" in text_of(page)
    assert f"{len(routed) + 1} done, 1 of them in the control group" in text_of(press(reviewer, page, "yes"))


@pytest.mark.parametrize(("judged", "served_judged"), [(20, False), (30, True)])
def test_unjudged_audits_verify_a_task_and_judged_ones_then_check_the_judge(reviewer, task, judged, served_judged):
    by_judge = {each.pk for each in audited(task, judged, 0, source="judge")}
    audits(task, 25, seed=1)
    page = reviewer.get(PAGE)
    for _ in range(6):
        assert (page.context["prompt"].pk in by_judge) == served_judged
        page = press(reviewer, page, "skip")


def test_skipping_records_nothing(reviewer, task):
    audits(task, 2)
    page = reviewer.get(PAGE)
    assert press(reviewer, page, "skip").context["prompt"] != page.context["prompt"]
    assert not Feedback.objects.exists()


def test_only_this_tasks_audits_take_a_verdict_or_are_shown(reviewer, task, small):
    edit(task, audit_rate=0, store_text="all")
    for stranger in (make_decisions(task, 1)[0], audits(make_task("other", [small]), 1)[0]):
        assert reviewer.post(f"{PAGE}verdict/", {"action": "yes", "decision": stranger.pk}).status_code == 404
        assert reviewer.get(PAGE, {"decision": stranger.pk}).context["prompt"] is None
    assert reviewer.post(f"{PAGE}verdict/", {"action": "maybe"}).status_code == 400


def test_judged_audits_are_offered_so_that_pairs_accrue(reviewer, task):
    audited(task, 40, 0, source="judge")
    assert "30 verdicts to check the judge" in text_of(reviewer.get(PAGE))
    press(reviewer, press(reviewer, reviewer.get(PAGE), "yes"), "no")
    settle()
    assert "agreed with reviewers on 50% of 2" in text_of(reviewer.get(PAGE))


def test_an_empty_queue_says_why(reviewer, task):
    assert "No audits yet" in text_of(reviewer.get(PAGE))
    audits(task, 3)
    ResponseText.objects.all().delete()
    assert "have no response" in text_of(reviewer.get(PAGE))
    PromptText.objects.all().delete()
    assert "have no stored text" in text_of(reviewer.get(PAGE))
    edit(task, store_text="none")
    assert "stores no text" in text_of(reviewer.get(PAGE))


def test_one_audit_with_text_is_found_among_many_without(reviewer, task):
    kept = audits(task, 300)[0]
    ResponseText.objects.exclude(pk=kept.pk).delete()
    assert reviewer.get(PAGE).context["prompt"].pk == kept.pk


def test_verification_is_as_far_away_as_the_pace_of_audits_makes_it(reviewer, task):
    audited(task, 10, 0, at=later(days=-2))
    assert "about 4 days away" in text_of(reviewer.get(PAGE))


def test_the_promised_interval_is_close_to_the_one_that_comes(reviewer, task):
    audited(task, 80, 20)
    promised = dict(reviewer.get(PAGE).context["widths"])[100]
    audited(task, 80, 20, seed=1)
    assert dict(reviewer.get(PAGE).context["widths"])[0] == pytest.approx(promised, rel=0.1)
