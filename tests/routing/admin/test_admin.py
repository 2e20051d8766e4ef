import re

import pytest
from django.contrib.auth.models import Group, Permission, User

from routing.config.apply import apply_config
from routing.config.schema import Config
from routing.models import ApiKey, LanguageModel, Task
from routing.models.api_key import digest_of
from tests.support.admin import opened, submit

MODELS = "/admin/routing/languagemodel/"
TASKS = "/admin/routing/task/"
KEYS = "/admin/routing/apikey/"


@pytest.fixture(autouse=True)
def support(db):
    endpoint = {"base_url": "https://a.test/v1", "api_key_env": "A_KEY"}
    models = {
        name: {"input_usd_per_mtok": price, "output_usd_per_mtok": price, **endpoint}
        for name, price in {"small": 1, "large": 9, "<b>spare</b>": 5}.items()
    }
    task = {"target": 0.75, "models": ["small", "large"], "judge_model": "large", "judge_rubric": "Kind?\nRight?\n"}
    apply_config(Config(models=models, tasks={"support": task}), author="a test")
    return Task.objects.get()


def pk(name):
    return LanguageModel.objects.get(name=name).pk


def act(client, url, action, *rows):
    return client.post(url, {"action": action, "_selected_action": rows}, follow=True).text


def test_a_target_is_shown_and_typed_as_a_percentage(admin_client, support):
    assert 'value="75%"' in admin_client.get(f"{TASKS}{support.pk}/change/").text
    assert submit(admin_client, f"{TASKS}{support.pk}/change/", target="72.5%") == {}
    assert Task.objects.get().target == 0.725


def test_a_new_task_needs_only_a_slug_a_target_and_a_pool(admin_client):
    assert submit(admin_client, f"{TASKS}add/", slug="chat", target="0.8", models=[pk("small"), pk("large")]) == {}
    created = Task.history.get(slug="chat")
    assert (created.safe_model.name, created.history_type, created.models.count()) == ("large", "+", 2)


def test_a_bad_task_is_refused_beside_the_field(admin_client, support):
    url = f"{TASKS}{support.pk}/change/"
    assert "could be a fraction or a percentage" in submit(admin_client, url, target="75")["target"][0]
    assert "not in the pool" in submit(admin_client, url, models=[pk("small")])["safe_model"][0]
    assert "not in the pool" in submit(admin_client, url, pinned_model=pk("<b>spare</b>"))["pinned_model"][0]
    assert "at least one model" in submit(admin_client, url, models=[], safe_model="")["models"][0]
    assert Task.history.count() == 1


def test_history_says_who_changed_the_pool_and_the_target(admin_client, support):
    pool = [pk("small"), pk("large"), pk("<b>spare</b>")]
    submit(admin_client, f"{TASKS}{support.pk}/change/", target="70%", models=pool)
    page = admin_client.get(f"{TASKS}{support.pk}/history/").text
    assert "<del>75%</del> → <ins>70%</ins>" in page
    assert "gained <ins>&lt;b&gt;spare&lt;/b&gt;</ins>" in page
    assert [str(entry.history_user) for entry in Task.history.all()] == ["admin", "None"]


def test_history_names_a_pin_a_revocation_and_a_fresh_start(admin_client, support):
    submit(admin_client, f"{TASKS}{support.pk}/change/", pinned_model=pk("small"))
    submit(admin_client, f"{TASKS}{support.pk}/change/", pinned_model="", judge_afresh=True)
    page = admin_client.get(f"{TASKS}{support.pk}/history/").text
    assert "<del>none</del> → <ins>small</ins>" in page and "<del>small</del> → <ins>none</ins>" in page
    assert "record was started afresh" in page
    key, _ = ApiKey.issue("shop")
    act(admin_client, KEYS, "revoke", key.pk)
    assert "<p>Revoked</p>" in admin_client.get(f"{KEYS}{key.pk}/history/").text


def test_saving_a_task_returns_to_its_page(admin_client, support):
    url = f"{TASKS}{support.pk}/change/"
    assert admin_client.post(url, opened(admin_client, url) | {"target": "70%"})["Location"] == "/tasks/support/"


def test_a_target_of_one_in_a_hundred_is_refused_but_a_stored_one_blocks_no_save(admin_client, support):
    url = f"{TASKS}{support.pk}/change/"
    assert "give this as the largest drop" in submit(admin_client, url, target="0.01")["target"][0]
    Task.objects.update(target=0.01)
    assert submit(admin_client, url, rollout="50%") == {}
    assert Task.objects.values_list("target", "rollout").get() == (0.01, 0.5)


def test_the_built_in_roles_cannot_be_changed_or_deleted(admin_client):
    viewers = Group.objects.get(name="Viewers")
    groups = "/admin/auth/group/"
    assert admin_client.get(f"{groups}{viewers.pk}/change/").status_code == 200
    for verb in ("change", "delete"):
        assert admin_client.post(f"{groups}{viewers.pk}/{verb}/", {"name": "x", "post": "yes"}).status_code == 403
    admin_client.post(
        "/admin/auth/group/", {"action": "delete_selected", "_selected_action": viewers.pk, "post": "yes"}
    )
    assert Group.objects.get(name="Viewers").permissions.count() == 2


def test_a_browsers_line_endings_are_not_a_new_rubric(admin_client, support):
    submit(admin_client, f"{TASKS}{support.pk}/change/", target="70%", judge_rubric="Kind?\r\nRight?\r\n")
    assert Task.objects.get(target=0.7).judge_rubric == support.judge_rubric


def test_the_safe_model_can_be_switched_off_at_once(admin_client):
    assert "is the safe or pinned model of support" in act(admin_client, MODELS, "switch_off", pk("large"))
    assert not LanguageModel.objects.get(name="large").enabled


def test_the_last_working_model_of_a_pool_stays_on(admin_client):
    assert "last working model of support" in act(admin_client, MODELS, "switch_off", pk("large"), pk("small"))
    last = LanguageModel.objects.get(tasks__slug="support", enabled=True)
    assert "last working model" in submit(admin_client, f"{MODELS}{last.pk}/change/", enabled=False)["enabled"][0]


def test_a_model_in_a_role_is_not_retired_but_another_is(admin_client):
    assert "the safe model of support" in act(admin_client, MODELS, "retire", pk("large"), pk("<b>spare</b>"))
    assert LanguageModel.objects.get(retired=True).name == "<b>spare</b>"


@pytest.mark.parametrize(
    "edit", [{"base_url": "https://b.test/v1"}, {"api_key_env": "DATABASE_URL"}, {"api_key_env": "OPENAI_API_KEY"}]
)
def test_no_secret_can_be_pointed_at_another_endpoint(admin_client, edit):
    assert list(submit(admin_client, f"{MODELS}{pk('small')}/change/", **edit)) == ["api_key_env"]


def test_a_new_model_may_share_an_endpoint_and_its_key(admin_client):
    values = {
        "input_usd_per_mtok": 0,
        "output_usd_per_mtok": 0,
        "base_url": "https://a.test/v1",
        "api_key_env": "A_KEY",
    }
    assert submit(admin_client, f"{MODELS}add/", name="free", **values) == {}


def test_the_catalogue_answers_only_those_who_may_see_models(admin_client, client):
    url = f"{MODELS}catalogue/?model=gpt-6-luna"
    assert admin_client.get(url).json()["listing"]["settings"]["context_tokens"] == 1_050_000
    client.force_login(User.objects.create_user("staff", is_staff=True))
    assert client.get(url).status_code == 403


def test_a_keys_secret_is_shown_once(admin_client, support):
    reply = admin_client.post(f"{KEYS}add/", {"name": "shop", "scopes": ["route"], "tasks": [support.pk]})
    secret = re.search(r"slar_[0-9a-f]{64}", reply.text)[0]
    key = ApiKey.objects.get(digest=digest_of(secret))
    assert (key.scopes, key.tasks.get()) == (["route"], support)
    assert "no-store" in reply["Cache-Control"]
    for page in ("", f"{key.pk}/change/", f"{key.pk}/history/"):
        assert secret not in admin_client.get(KEYS + page).text


@pytest.mark.parametrize(("url", "field"), [(KEYS, "prefix"), ("/admin/feedback/exclusion/", "lifted")])
def test_a_page_that_adds_leaves_out_what_only_a_saved_row_has(admin_client, url, field):
    assert f"field-{field}" not in admin_client.get(f"{url}add/").text


def test_a_revoked_key_cannot_be_edited(admin_client):
    key, _ = ApiKey.issue("shop")
    act(admin_client, KEYS, "revoke", key.pk)
    assert ApiKey.objects.get().revoked_at is not None
    assert admin_client.post(f"{KEYS}{key.pk}/change/", {"name": "x", "scopes": ["route"]}).status_code == 403


def test_nothing_can_be_deleted(admin_client, support):
    for url in (f"{TASKS}{support.pk}", f"{MODELS}{pk('<b>spare</b>')}", f"{KEYS}{ApiKey.issue('k')[0].pk}"):
        assert admin_client.post(f"{url}/delete/", {"post": "yes"}).status_code == 403


def test_someone_who_may_only_view_cannot_edit(client, support):
    viewer = User.objects.create_user("vi", is_staff=True)
    viewer.user_permissions.set(Permission.objects.filter(codename__in=["view_task", "view_languagemodel"]))
    client.force_login(viewer)
    assert client.get(f"{TASKS}{support.pk}/change/").status_code == 200
    assert client.post(f"{TASKS}{support.pk}/change/", {"target": "50%"}).status_code == 403
    act(client, MODELS, "switch_off", pk("small"))
    assert not LanguageModel.objects.filter(enabled=False).exists()


def test_a_role_that_edits_opens_the_admin(admin_client):
    editors = Group.objects.create(name="Editors")
    editors.permissions.set(Permission.objects.filter(codename="change_task"))
    password = {"password1": "a long pass phrase", "password2": "a long pass phrase"}
    assert submit(admin_client, "/admin/auth/user/add/", username="ed", groups=[editors.pk], **password) == {}
    assert submit(admin_client, "/admin/auth/user/add/", username="vi", **password) == {}
    assert dict(User.objects.exclude(username="admin").values_list("username", "is_staff")) == {"ed": True, "vi": False}


def test_a_new_task_starts_from_a_largest_drop(admin_client):
    assert submit(admin_client, f"{TASKS}add/", slug="chat", models=[pk("small"), pk("large")]) == {}
    assert Task.objects.values_list("target", "max_drop", "trials").get(slug="chat") == (None, 0.02, None)


def test_a_task_has_a_target_or_a_largest_drop(admin_client, support):
    url = f"{TASKS}{support.pk}/change/"
    for both_or_neither in ({"max_drop": "3%"}, {"target": ""}):
        assert "Give either" in str(submit(admin_client, url, **both_or_neither))
    assert "over 50%" in submit(admin_client, url, target="", max_drop="75%")["max_drop"][0]
    assert submit(admin_client, url, target="", max_drop="0%") == {}
    assert Task.objects.values_list("target", "max_drop").get() == (None, 0)
    assert "0%" in admin_client.get(f"{TASKS}{support.pk}/history/").text


@pytest.mark.parametrize(("chosen", "stored"), [("true", True), ("false", False), ("unknown", None)])
def test_trials_are_on_off_or_follow_the_rollout(admin_client, support, chosen, stored):
    url = f"{TASKS}{support.pk}/change/"
    assert submit(admin_client, url, trials=chosen) == {}
    assert Task.objects.get().trials is stored
    assert f'value="{chosen}" selected' in admin_client.get(url).text


def test_an_answer_pattern_must_be_a_regular_expression(admin_client, support):
    url = f"{TASKS}{support.pk}/change/"
    assert "not a regular expression" in submit(admin_client, url, answer_pattern="(")["answer_pattern"][0]
    assert submit(admin_client, url, answer_pattern=r"is (\d+) ") == {}
    assert Task.objects.get().answer_pattern == r"is (\d+) "
