import tomllib
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from routing.config.schema import LongPrompts, ModelConfig, ShortEndpoint, TaskConfig
from routing.models import ApiKey, LanguageModel, Task
from routing.models.api_key import digest_of

pytestmark = pytest.mark.django_db

BASIC = """
[models.small]
input_usd_per_mtok = 0
output_usd_per_mtok = 0.6

[models.large]
input_usd_per_mtok = 5
output_usd_per_mtok = 15
base_url = "http://127.0.0.1:9100/v1"
api_key_env = "ANY_PROVIDER_KEY"

[tasks.support]
target = "75%"
models = ["small", "large"]
"""


def run(*arguments):
    out = StringIO()
    call_command(*arguments, stdout=out)
    return out.getvalue()


@pytest.fixture
def apply(tmp_path):
    def apply_text(text, *options):
        (tmp_path / "slar.toml").write_text(text)
        return run("apply", str(tmp_path / "slar.toml"), *options)

    return apply_text


def test_a_new_task_is_safe_on_its_dearest_model(apply):
    apply(BASIC)
    task = Task.objects.get()
    assert (task.target, task.safe_model.name, task.models.count()) == (0.75, "large", 2)


@pytest.mark.parametrize(
    ("config", "stored", "name"), [(ModelConfig, LanguageModel, "name"), (TaskConfig, Task, "slug")]
)
def test_the_file_has_every_editable_field_with_the_same_default(config, stored, name):
    editable = {f.name: f for f in [*stored._meta.fields, *stored._meta.many_to_many] if f.editable}
    tables = {"long_prompts"} & config.model_fields.keys()
    in_tables = {f"long_{key}" for _ in tables for key in LongPrompts.model_fields}
    tables |= ShortEndpoint.model_fields.keys()  # They are stored in `endpoints`.
    assert editable.keys() - {"id", name} == config.model_fields.keys() - tables | in_tables
    for key in config.model_fields.keys() - tables:
        field = config.model_fields[key]
        assert field.is_required() or field.default == editable[key].get_default(), key


def test_an_export_restores_every_setting(apply):
    apply(BASIC + 'judge_model = "large"\njudge_rubric = "Polite?\\n\\"Right\\"?"\nmonthly_budget_usd = 40')
    exported = run("export")
    apply(BASIC + 'pinned_model = "small"\njudge_model = ""\nmonthly_budget_usd = ""\nrollout = 0')
    assert run("export") != exported
    apply(exported)
    assert run("export") == exported
    assert tomllib.loads(exported)["tasks"]["support"]["models"] == ["small", "large"]


def test_applying_twice_adds_no_history(apply):
    apply(BASIC)
    assert apply(BASIC).count("unchanged") == 3
    assert [entry.history_type for entry in Task.history.all()] == ["+"]


def test_a_pool_change_is_one_entry_of_history_with_its_author(apply):
    apply(BASIC)
    apply('[tasks.support]\ntarget = 0.8\nmodels = ["small"]')
    new, old = Task.history.all()
    assert sorted(new.diff_against(old).changed_fields) == ["models", "safe_model", "target"]
    assert new.history_change_reason.startswith("Applied from a file by ")


def test_a_key_left_out_keeps_its_value_and_says_so(apply):
    apply(BASIC + "rollout = 0.1")
    assert "rollout stays 0.1" in apply(BASIC)
    assert Task.objects.get().rollout == 0.1


def test_a_dearer_newcomer_does_not_become_the_safe_model(apply):
    apply(BASIC)
    apply(BASIC.replace('"large"]', '"large", "huge"]') + "[models.huge]\ninput_usd_per_mtok=9\noutput_usd_per_mtok=90")
    assert Task.objects.get().safe_model.name == "large"


def test_one_file_may_retire_a_model_and_replace_it(apply):
    apply(BASIC)
    apply(BASIC.replace("api_key_env", "retired = true\napi_key_env") + 'safe_model = "small"')
    assert LanguageModel.objects.get(retired=True).name == "large"


def test_a_dry_run_changes_nothing(apply):
    assert "created tasks.support" in apply(BASIC, "--dry-run")
    assert not LanguageModel.objects.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"75%"', "75", "tasks.support.target: 75 could be a fraction or a percentage"),
        ('"75%"', "75%", "at the key target; a percentage needs quotes"),
        ("target", "traget", 'tasks.support: unknown key "traget" .did you mean "target"'),
        ('"small", ', '"smal", ', 'tasks.support.models: no model "smal".*did you mean "small"'),
        ('"small", "large"', "", "the pool needs at least one model"),
        ('"large"]', ']\nsafe_model = "large"', 'safe_model: "large" is not in the pool'),
        ('"large"]', '"large"]\nwindow_days = 0', "tasks.support.window_days: .* greater than or equal to 1"),
        ('"large"]', '"large"]\njudge_model = "small"', "has no base URL"),
        ("tasks.support", 'tasks."a b"', "tasks.a b: Enter a valid"),
        ("= 0.6", "= -1", "models.small.output_usd_per_mtok: should be greater than or equal to 0"),
        ("= 0.6", "= nan", "finite number"),
        ("= 0.6", "= 0.6\ncontext_tokens = 0", "context_tokens: should be from 1"),
        ("http://127", "http://me:secret@127", "no password"),
        ("http://127", "127", "should be an http or https address"),
        ("ANY_PROVIDER_KEY", "DATABASE_URL", "models.large.api_key_env"),
    ],
)
def test_a_bad_file_names_the_cause_and_changes_nothing(apply, old, new, message):
    with pytest.raises(CommandError, match=message):
        apply(BASIC.replace(old, new))
    assert not LanguageModel.objects.exists()
    assert not LanguageModel.history.exists()


def test_a_pasted_key_is_not_repeated_in_the_error(apply):
    with pytest.raises(CommandError, match="never the key itself") as refusal:
        apply(BASIC.replace("ANY_PROVIDER_KEY", "sk-pasted"))
    assert "sk-pasted" not in str(refusal.value)


def test_a_file_does_not_vouch_for_a_url_that_it_leaves_out(apply):
    LanguageModel.objects.create(name="large", input_usd_per_mtok=1, output_usd_per_mtok=1, base_url="http://a.test")
    with pytest.raises(CommandError, match="not paired"):
        apply(BASIC.replace("base_url", "# base_url"))


def test_the_key_command_prints_the_secret_alone_and_stores_its_hash(apply):
    apply(BASIC)
    secret = run("key", "shop", "--task", "support", "--scope", "read, route").removesuffix("\n")
    key = ApiKey.objects.get(digest=digest_of(secret))
    assert (key.scopes, key.tasks.get().slug) == (["route", "read"], "support")


@pytest.mark.parametrize("options", [("--task", "suport"), ("--task", ""), ("--scope", "write")])
def test_a_mistyped_limit_makes_no_key(options):
    with pytest.raises(CommandError, match=r"No (task|scope)"):
        run("key", "shop", *options)
    assert not ApiKey.objects.exists()


def test_a_largest_drop_replaces_a_target_and_survives_an_export(apply):
    apply(BASIC)
    apply(BASIC.replace('target = "75%"', "max_drop = \"2%\"\ntrials = false\nanswer_pattern = 'is (\\d+)'"))
    exported = run("export")
    apply(BASIC + "trials = true")
    assert Task.objects.values_list("target", "max_drop").get() == (0.75, None)
    apply(exported)
    stored = Task.objects.values_list("target", "max_drop", "trials", "answer_pattern").get()
    assert stored == (None, 0.02, False, r"is (\d+)")


def test_a_broken_answer_pattern_is_refused(apply):
    with pytest.raises(CommandError, match="answer_pattern: is not a regular expression"):
        apply(BASIC + 'answer_pattern = "("')
