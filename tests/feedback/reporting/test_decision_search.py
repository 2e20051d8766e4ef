from itertools import combinations
from random import Random

from feedback.models import Tagging
from feedback.reporting import decision_search
from feedback.reporting.decision_search import Search
from feedback.settling.settle import settle
from feedback.upkeep.retention import delete_expired
from routing.models import Decision
from tests.support.making import later, make_decisions, make_task, rate


def paged(search, size):
    found, before = search.page(size, None)
    while before:
        more, before = search.page(size, before)
        found += more
    return [each.pk for each in found]


def test_any_two_filters_list_what_passes_both_newest_first(task, small, monkeypatch):
    monkeypatch.setattr(decision_search, "PROBED", 5)
    rng, tasks, made = Random(0), [task, make_task("other", [small])], []
    for _ in range(24):
        ids = {name: rng.choice("ab") for name in ("user", "conversation", "reference")}
        tags = {"customer": rng.choice("aab"), "feature": rng.choice("ab")}
        made += make_decisions(rng.choice(tasks), 2, at=later(minutes=-rng.random()), tags=tags, **ids)
    rate(praised := rng.sample(made, 9), "thumbs_up")
    settle()
    middle = sorted(each.created_at for each in made)[20]
    filters = [
        ({"user": "a"}, lambda each: each.user == "a"),
        ({"conversation": "b"}, lambda each: each.conversation == "b"),
        ({"name": "a"}, lambda each: each.reference == "a"),
        ({"tags": [("customer", "a"), ("feature", "b")]}, lambda each: [*each.tags.values()] == ["a", "b"]),
        ({"feedback": "praise"}, lambda each: each in praised),
        ({"task_ids": [task.pk]}, lambda each: each.task_id == task.pk),
        ({"end": middle}, lambda each: each.created_at < middle),
    ]
    made.sort(key=lambda each: (each.created_at, each.pk), reverse=True)
    for (one, passes), (other, passes_too) in combinations(filters, 2):
        search = Search(**{"task_ids": [each.pk for each in tasks]} | one | other)
        assert paged(search, 7) == [each.pk for each in made if passes(each) and passes_too(each)], search


def test_paging_goes_on_past_a_decision_that_has_been_deleted(task):
    _, middle, oldest = (make_decisions(task, 1, at=later(hours=-hours))[0] for hours in range(3))
    settle()
    Decision.objects.filter(pk=middle.pk).delete()
    assert Search([task.pk]).page(5, middle.pk) == ([oldest], None)


def test_tags_expire_with_their_decisions(task):
    make_decisions(task, 2, tags={"customer": "acme"})
    settle()
    assert Tagging.objects.count() == 2
    delete_expired(now=later(days=500))
    assert not Tagging.objects.exists()
