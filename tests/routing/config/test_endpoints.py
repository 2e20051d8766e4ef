import tomllib

import pytest

from routing.config.apply import apply_config, export_config
from routing.config.schema import Config
from routing.models import LanguageModel
from tests.support.admin import submit

pytestmark = pytest.mark.django_db

EAST = {"base_url": "https://east.test/v1", "api_key_env": "EAST_KEY", "max_concurrency": 50}
WEST = {"base_url": "https://west.test/v1", "headers": {"api-key": "${WEST_KEY}"}, "query": {"api-version": "1"}}


def apply(**settings):
    apply_config(
        Config(models={"large": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1, **settings}}), author="a test"
    )
    return LanguageModel.objects.get()


@pytest.mark.parametrize("form", [{"endpoints": [EAST, WEST | {"protocols": ["messages"]}]}, WEST, {}])
def test_an_export_restores_the_endpoints_over_any_others(form):
    settings = {"parameters": {"a": {"b": [1]}}, "drop_parameters": ["user"], "cache_write_lifetimes": {"1h": 6}}
    endpoints, exported = apply(**form, **settings).endpoints, export_config()
    apply(endpoints=[WEST, EAST], parameters="")
    apply_config(Config(**tomllib.loads(exported)), author="a test")
    assert (LanguageModel.objects.get().endpoints, export_config()) == (endpoints, exported)


def test_a_model_is_learned_afresh_only_when_it_is_another():
    assert [apply(**each).revision for each in (WEST, EAST | {"headers": ""}, {"endpoints": [EAST, WEST]})] == [1, 1, 1]
    others = {"version": "2"}, {"version": "2"}, {"parameters": {"reasoning_effort": "low"}}, {"upstream_model": "b"}
    assert [apply(**each).revision for each in others] == [2, 2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"endpoints": [EAST], "base_url": "https://a.test"}, "give base_url on each endpoint"),
        ({"endpoints": [EAST, EAST]}, "#2.base_url: this endpoint is listed twice"),
        (WEST | {"headers": {"api-key": "pasted-key"}}, "looks like a secret"),
        (WEST | {"query": {"x": "${DATABASE_URL}"}}, "query: this name is kept"),
        (WEST | {"headers": {"Host": "other.test"}}, "set by the gateway"),
        ({"parameters": {"chat": {"messages": []}}}, "belongs to the request"),
        ({"protocols": ["gemini"]}, "'chat', 'responses' or 'messages'"),
        ({"cache_write_lifetimes": {"long": 1}}, "such as"),
    ],
)
def test_bad_settings_name_their_cause(settings, problem):
    with pytest.raises(ValueError, match=problem):
        apply(**settings)


def test_the_admin_edits_adds_and_removes_endpoints_under_the_pairing_rule(admin_client):
    url = f"/admin/routing/languagemodel/{apply(endpoints=[EAST, WEST]).pk}/change/"
    assert (submit(admin_client, url), LanguageModel.history.count()) == ({}, 1)
    elsewhere = {"endpoint_3_base_url": "https://other.test/v1"}
    assert list(submit(admin_client, url, **elsewhere, endpoint_3_query="k: ${EAST_KEY}")) == ["endpoint_3_query"]
    assert submit(admin_client, url, **elsewhere, base_url="", drop_parameters="user, store") == {}
    model = LanguageModel.objects.get()
    assert (model.endpoints, model.drop_parameters) == (
        [WEST, {"base_url": "https://other.test/v1"}],
        ["user", "store"],
    )
    assert "other.test" in admin_client.get(url.replace("change", "history")).text


def test_an_endpoint_that_the_page_did_not_show_is_kept(admin_client):
    url = f"/admin/routing/languagemodel/{apply(endpoints=[EAST, WEST]).pk}/change/"
    assert submit(admin_client, url, endpoint_2_base_url=None, timeout_s=9) == {}
    assert LanguageModel.objects.get().endpoints == [EAST, WEST]
