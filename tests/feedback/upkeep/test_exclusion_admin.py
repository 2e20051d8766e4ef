import pytest

from feedback.settling.settle import settle
from feedback.upkeep.exclusions import apply_exclusions
from routing.models import ApiKey
from tests.support.console import client_of, text_of
from tests.support.making import make_decisions

LIST = "/admin/feedback/exclusion/"


@pytest.mark.parametrize(
    ("field", "on_saving", "listed"),
    [
        ("user", "matches no decision", "Matches nothing 0 decisions"),
        ("key", "matches 3 decisions", "In force 3 decisions"),
    ],
)
def test_an_exclusion_says_how_many_decisions_it_matches(task, field, on_saving, listed):
    operator, (key, _) = client_of("Operators"), ApiKey.issue("app")
    make_decisions(task, 3, user="tester", key_id=key.pk)
    form = {"reason": "A load test", field: {"user": "Tester", "key": key.pk}[field]}
    assert on_saving in text_of(operator.post(f"{LIST}add/", form, follow=True))
    for job in (apply_exclusions, settle, apply_exclusions):
        job()
    assert listed in text_of(operator.get(LIST))
