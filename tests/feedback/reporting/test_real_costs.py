"""Costs and savings under caches, tiers and partial prompts. Each expected figure is worked out from the prices."""

import pytest

from routing.config.apply import apply_config, export_config
from routing.config.input_files import InputError
from routing.config.schema import read_config
from routing.models import LanguageModel
from tests.support.admin import submit
from tests.support.console import text_of
from tests.support.making import edit, make_model

QUESTION = {"prompt": "Where is my order?"}


def counts(sent, output, **more):
    return lambda model: {"input_tokens": sent, "output_tokens": output, **more}


def priced(model, sent, output, **more):
    edit(model, input_usd_per_mtok=sent, output_usd_per_mtok=output, **more)


@pytest.mark.parametrize("outcome", [counts(3000, 250, cached_tokens=2800), counts(3000, 20), counts(3000, 900)])
def test_a_task_that_is_pinned_to_its_safe_model_saves_nothing(app, web, task, large, outcome):
    edit(large, cached_input_usd_per_mtok=0.3)
    edit(task, pinned_model=large)
    web.refresh()
    for _ in range(2):
        app.send([QUESTION] * 100, outcome)
    shown = app.status()
    assert (shown["saving_usd"], shown["saving_against"]) == (0, ["large"])


def test_a_prompt_that_is_only_the_question_is_priced_as_the_real_request(app, web, task, small, large):
    priced(small, 1, 2)
    priced(large, 10, 20)
    edit(task, audit_rate=0.5)
    web.refresh()
    quality = {"small": 0.70, "large": 0.92}
    models = [each["model"] for _ in range(30) for each in app.send([QUESTION] * 200, counts(3000, 250), quality)]
    assert 0.1 < models[2000:].count("large") / 4000 < 0.5
    assert app.status()["saving_usd"] == pytest.approx(models.count("small") * (3000 * 9 + 250 * 18) / 1e6, rel=0.01)


@pytest.mark.parametrize("as_messages", [True, False])
def test_a_dear_model_with_a_warm_cache_keeps_its_traffic(app, web, task, small, large, as_messages):
    priced(small, 0.6, 0.6)
    priced(large, 1.25, 10, cached_input_usd_per_mtok=0.125)
    edit(task, audit_rate=0.3)
    web.refresh()
    messages = [{"role": "system", "content": "rule" * 8000}, {"role": "user", "content": "Where is my order?"}]
    request = {"messages": messages} if as_messages else QUESTION

    def outcome(model):
        return {"input_tokens": 8040, "output_tokens": 100, "cached_tokens": 8000 * (model == "large")}

    quality = {"small": 0.9, "large": 0.9}
    models = [each["model"] for _ in range(12) for each in app.send([request] * 100, outcome, quality)]
    on_safe_model, on_other = (40 * 1.25 + 8000 * 0.125 + 100 * 10) / 1e6, 8140 * 0.6 / 1e6
    assert models[0 if as_messages else 300 :].count("small") < 40
    assert app.status()["saving_usd"] == pytest.approx(models.count("small") * (on_safe_model - on_other), abs=0.02)


TIERED = """
[models.large]
input_usd_per_mtok = 1
output_usd_per_mtok = 4
cached_input_usd_per_mtok = 0.1
cache_write_usd_per_mtok = 1.25
long_prompts = {above_tokens = 200000, input_usd_per_mtok = 2, output_usd_per_mtok = 6}
"""


def apply_text(text, folder):
    (folder / "slar.toml").write_text(text)
    return apply_config(read_config(folder / "slar.toml"), author="a test")


@pytest.mark.parametrize(
    ("outcome", "usd"),
    [
        (counts(100_000, 0, cache_write_tokens=100_000), 0.125),
        (counts(300_000, 0), 0.60),
        (counts(200_000, 1000), 0.204),
        (counts(300_000, 1000, cached_tokens=250_000, cache_write_tokens=40_000), 0.02 + 0.05 + 0.1 + 0.006),
    ],
)
def test_cache_writes_and_long_prompts_have_their_own_prices(app, web, task, large, tmp_path, outcome, usd):
    apply_text(TIERED, tmp_path)
    edit(task, pinned_model=large)
    web.refresh()
    app.send([QUESTION], outcome)
    assert app.status()["cost_usd"] == pytest.approx(usd)


def test_long_prompts_prices_are_exported_and_can_be_cleared(large, tmp_path):
    apply_text(TIERED, tmp_path)
    assert [each.action for each in apply_text(export_config(), tmp_path)] == ["unchanged"]
    apply_text('[models.large]\ninput_usd_per_mtok = 1\noutput_usd_per_mtok = 4\nlong_prompts = ""', tmp_path)
    assert LanguageModel.objects.get().prices.long is None


def test_a_price_for_one_token_and_half_a_tier_are_refused(admin_client, large, tmp_path):
    with pytest.raises(InputError, match=r"0\.0000025 looks like a price for one token.*2\.5"):
        apply_text("[models.large]\ninput_usd_per_mtok = 0.0000025\noutput_usd_per_mtok = 10", tmp_path)
    url = f"/admin/routing/languagemodel/{large.pk}/change/"
    assert "one token" in submit(admin_client, url, cache_write_usd_per_mtok=3e-6)["cache_write_usd_per_mtok"][0]
    assert submit(admin_client, url, long_above_tokens=1000).keys() == {
        "long_input_usd_per_mtok",
        "long_output_usd_per_mtok",
    }


@pytest.mark.parametrize("switched_off", [False, True])
def test_each_request_is_measured_against_the_safe_model_of_its_time(
    app, web, task, small, large, admin_client, switched_off
):
    medium = make_model("medium", 1.0)
    task.models.add(medium)
    edit(task, pinned_model=small)
    web.refresh()
    first = app.send([QUESTION] * 10, counts(1_000_000, 0))
    edit(large, enabled=False) if switched_off else edit(task, safe_model=medium)
    edit(large, input_usd_per_mtok=99)
    web.refresh()
    app.send([QUESTION] * 10, counts(1_000_000, 0))
    app.batch("feedback", [{"decision": each["id"], "signal": "thumbs_up"} for each in first])
    shown = app.status()
    assert shown["saving_usd"] == pytest.approx(10 * (3 - 0.15) + 10 * (1 - 0.15))
    assert sorted(shown["saving_against"]) == ["large", "medium"]
    assert ", then " in text_of(admin_client.get("/report/"))
