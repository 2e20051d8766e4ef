import pytest

from feedback.settling.settle import settle
from routing.log.erasure import TEXTS, erase_some
from routing.models import Candidate, Decision, Reason
from routing.models.decision import CANDIDATE
from slarconsole.console import explanation
from tests.support.console import answer, audits, text_of
from tests.support.making import edit, later, make_decisions, make_task, rate, review


def listed(client, **query):
    return [decision.pk for decision, *_ in client.get("/decisions/", query).context["rows"]]


def test_paging_shows_each_decision_once_even_within_one_instant(viewer, task, small):
    made = make_decisions(task, 70) + make_decisions(make_task("other", [small]), 45, at=later(hours=-1))
    settle()
    seen = listed(viewer)
    while more := listed(viewer, before=seen[-1]):
        seen += more
    assert seen == [each.pk for each in sorted(made, key=lambda each: (each.created_at, each.pk), reverse=True)]


def test_each_feedback_filter_finds_its_own(viewer, task):
    complaint, praise, rejected, overruled, failed = audits(task, 5)
    rate([complaint], "ticket")
    rate([praise], "thumbs_up")
    review([rejected, overruled], False, "judge")
    review([overruled], True)
    answer([failed], failed=True)
    settle()
    for name, decision in {"complaint": complaint, "praise": praise, "rejected": rejected, "failed": failed}.items():
        assert listed(viewer, feedback=name) == [decision.pk]
    assert [len(listed(viewer, feedback=name)) for name in ("silent", "audited")] == [3, 5]


def test_task_model_and_time_narrow_the_list(viewer, task, small, large):
    edit(task, pinned_model=large)
    old, new = make_decisions(task, 1, at=later(days=-2))[0], make_decisions(task, 1)[0]
    (other,) = make_decisions(make_task("other", [small]), 1)
    settle()
    yesterday = later(days=-1).isoformat()
    assert listed(viewer, task="other") == listed(viewer, model="small") == [other.pk]
    assert listed(viewer, model="large", start=yesterday) == [new.pk]
    assert listed(viewer, end=yesterday) == [old.pk]


def test_an_id_or_a_reference_finds_a_decision_before_it_is_settled(viewer, task):
    (only,) = make_decisions(task, 1, reference="message 7")
    shared = make_decisions(task, 2, reference="retried")
    for name in (only.pk, only.pk.hex.upper(), " message 7 "):
        assert viewer.get("/decisions/", {"q": name}).url == f"/decisions/{only.pk}/"
    assert set(listed(viewer, q="retried")) == {each.pk for each in shared}
    assert "No decision has that id" in text_of(viewer.get("/decisions/", {"q": "unheard of"}))


@pytest.mark.parametrize("query", [{"task": "gone"}, {"q": "a\0b"}, {"model": "a\0b"}, {"before": "7"}, {"end": "x"}])
def test_a_bad_filter_is_named_and_lists_nothing(viewer, task, query):
    audits(task, 1)
    reply = viewer.get("/decisions/", query)
    assert (list(reply.context["form"].errors), reply.context["rows"]) == (list(query), [])
    assert 'role="alert"' in reply.text


def test_each_rival_is_weighed_at_the_decisions_price():
    candidates = [Candidate(1, 1, 0.8, 0.002), Candidate(2, 1, 0.5, 0.001), Candidate(3, 1, 0.9, 0.01)]
    packed = b"".join(CANDIDATE.pack(*each) for each in candidates)
    decision = Decision(packed_candidates=packed, price=0.02, reason=Reason.BEST_VALUE)
    assert [rival.verdict for rival in explanation.rivals(decision, dict(enumerate("-abc")))][1:] == [
        "Saves $0.0010, but loses 30.0 points, worth $0.0060.",
        "Gains 10.0 points, worth $0.0020, but costs $0.0080 more.",
    ]


def test_every_reason_has_words_of_its_own(viewer, task):
    (decision,) = make_decisions(task, 1)
    openings = set()
    for reason in Reason:
        Decision.objects.update(reason=reason)
        openings.add(viewer.get(f"/decisions/{decision.pk}/").context["why"][0])
    assert len(openings) == len(Reason)


def test_a_decision_shows_which_feedback_was_replaced(viewer, task):
    decisions = audits(task, 1)
    rate(decisions, "thumbs_up")
    rate(decisions, "thumbs_down")
    review(decisions, True, "judge")
    page = text_of(viewer.get(f"/decisions/{decisions[0].pk}/"))
    assert all(part in page for part in ("User: thumbs up Replaced", "Judge, model-labelled: satisfies"))


def test_a_search_lists_the_newest_first_and_pages(viewer, task):
    made = [make_decisions(task, 20, reference="shared", at=later(minutes=-ago)) for ago in (3, 2, 1)]
    first = listed(viewer, q="shared")
    rest = listed(viewer, q="shared", before=first[-1])
    assert set(first[:20]) == {each.pk for each in made[2]}
    assert (len(first), len(rest), set(rest) <= {each.pk for each in made[0]}) == (50, 10, True)


@pytest.mark.parametrize(("ending", "said"), [("failed", "no model answered"), ("abandoned", "before any answer")])
def test_a_call_that_gave_no_answer_claims_neither_a_fallback_nor_evidence(viewer, task, small, ending, said):
    answer(decisions := make_decisions(task, 1, at=later(hours=-1)), model_id=small.pk, **{ending: True})
    settle()
    page = text_of(viewer.get(f"/decisions/{decisions[0].pk}/"))
    assert (said in page, "as a fallback" in page, "silence counts" in page) == (True, False, False)


def test_erased_and_expired_text_is_called_so(reviewer, task):
    (erased,), (expired,) = audits(task, 1), audits(task, 1, at=later(days=-40))
    erase_some("pk", erased.pk)
    for text in TEXTS:
        text.objects.all().delete()
    assert "Erased on request" in text_of(reviewer.get(f"/decisions/{erased.pk}/"))
    assert "has expired" in text_of(reviewer.get(f"/decisions/{expired.pk}/"))
