import pytest
from django.contrib.auth.models import Group, User

from feedback.models import Channel
from routing.models import ApiKey, LanguageModel, Task
from tests.support.admin import errors_of, opened, posted
from tests.support.alerting import make_channel
from tests.support.making import edit, make_model


def address(row):
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"


def test_a_new_target_keeps_a_colleagues_pin_pool_and_rubric(admin_client, task, small):
    edit(task, judge_rubric="Kind?\nRight?\n", monthly_budget_usd=5, trials=True)
    form = opened(admin_client, address(task)) | {"judge_rubric": "Kind?\r\nRight?\r\n"}
    task.models.add(make_model("third"))
    theirs = {"pinned_model_id": small.pk, "judge_rubric": "Short?", "monthly_budget_usd": None, "trials": None}
    edit(task, **theirs, rollout=0.25)
    assert errors_of(admin_client.post(address(task), form | {"target": "70%"})) == {}
    assert Task.objects.values(*theirs, "rollout", "target").get() == theirs | {"rollout": 0.25, "target": 0.7}
    assert task.models.count() == 3


@pytest.mark.parametrize(
    ("make", "switch", "mine"),
    [
        (lambda: make_model("spare"), "enabled", {"timeout_s": 33}),
        (lambda: User.objects.create_user("ann"), "is_active", {"first_name": "Ann"}),
        (lambda: make_channel("hook", "json://127.0.0.1/"), "enabled", {"name": "pager"}),
    ],
    ids=[LanguageModel.__name__, User.__name__, Channel.__name__],
)
def test_what_a_colleague_switched_off_stays_off(admin_client, make, switch, mine):
    row = make()
    form = opened(admin_client, address(row))
    edit(row, **{switch: False})
    assert errors_of(admin_client.post(address(row), form | mine)) == {}
    assert type(row).objects.values(switch, *mine).get(pk=row.pk) == mine | {switch: False}


def test_a_role_that_was_taken_away_is_not_given_back_and_no_hash_is_in_the_page(admin_client):
    ann = User.objects.create_user("ann", password="a long pass phrase")
    ann.groups.set(Group.objects.filter(name="Operators"))
    form = opened(admin_client, address(ann))
    ann.groups.clear()
    admin_client.post(address(ann), form | {"first_name": "Ann"})
    assert not ann.groups.exists()
    assert ann.password[-20:] not in admin_client.get(address(ann)).text


def test_two_edits_of_one_field_show_the_conflict_and_a_second_save_decides(admin_client, task, small):
    form = opened(admin_client, address(task))
    edit(task, target=0.9, pinned_model=small)
    reply = admin_client.post(address(task), form | {"target": "70%"})
    assert "Someone changed this to “90%”" in errors_of(reply)["target"][0]
    assert Task.objects.get().target == 0.9
    assert errors_of(admin_client.post(address(task), posted(reply))) == {}
    assert Task.objects.values_list("target", "pinned_model").get() == (0.7, small.pk)


def test_a_form_that_is_sent_twice_adds_one_key(admin_client):
    form = {"name": "shop", "scopes": ["route"], "csrfmiddlewaretoken": "one page"}
    admin_client.post("/admin/routing/apikey/add/", form)
    assert "was added once" in admin_client.post("/admin/routing/apikey/add/", form, follow=True).text
    assert ApiKey.objects.count() == 1
    admin_client.post("/admin/routing/apikey/add/", form | {"csrfmiddlewaretoken": "another page"})
    assert ApiKey.objects.count() == 2
