import pytest

from routing.config.price_catalogue import find_listing


@pytest.mark.parametrize(
    ("model", "base_url"),
    [("gpt-6-luna", ""), ("GPT-6-luna", "http://127.0.0.1:4000/v1"), ("openai/gpt-6-luna", "http://127.0.0.1:4000")],
)
def test_a_known_model_has_its_makers_listing(model, base_url):
    listing = find_listing(model, base_url)
    assert (listing.provider, listing.settings["context_tokens"]) == ("OpenAI", 1_050_000)
    assert 0 < listing.settings["input_usd_per_mtok"] < listing.settings["output_usd_per_mtok"]


def test_a_known_endpoint_has_its_own_listing():
    assert find_listing("openai/gpt-6-luna", "https://openrouter.ai/api/v1").provider == "OpenRouter"


@pytest.mark.parametrize("model", ["", "/", "our-own-model"])
def test_an_unknown_model_has_none(model):
    assert find_listing(model) is None


def test_cache_writes_and_long_prompts_are_listed():
    listed = find_listing("claude-sonnet-4-5").settings
    assert listed["cache_write_usd_per_mtok"] == 1.25 * listed["input_usd_per_mtok"]
    assert (listed["long_above_tokens"], listed["long_input_usd_per_mtok"]) == (
        200_000,
        2 * listed["input_usd_per_mtok"],
    )
