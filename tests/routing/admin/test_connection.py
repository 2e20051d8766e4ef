import pytest
from django.contrib.auth.models import Permission, User

from routing.models import LanguageModel
from tests.support.provider import fails, says

URL = "/admin/routing/languagemodel/test/"


@pytest.fixture
def trial(admin_client, provider):
    return lambda **fields: admin_client.post(
        URL, {"name": "new", "base_url": provider.url, "timeout_s": 9, **fields}
    ).json()


def test_an_unsaved_model_is_tried_and_its_quirks_are_named(trial, provider):
    provider.script("theirs", says(usage=None, system_fingerprint="fp_ollama"))
    result = trial(upstream_model="theirs")
    assert result["works"]
    assert all(words in result["report"] for words in ("theirs answered", "estimates", "Ollama"))
    assert not LanguageModel.objects.exists()


def test_a_failure_names_its_cause_and_never_the_key(trial, provider, monkeypatch):
    monkeypatch.setenv("SLAR_UPSTREAM_KEYS", f"OUR_KEY={provider.url}")
    provider.usual["new"] = fails(401, "Wrong key sk-0123456789abcdef")
    assert "OUR_KEY is not set" in trial(api_key_env="OUR_KEY")["report"]
    monkeypatch.setenv("OUR_KEY", "sk-0123456789abcdef")
    report = "It does not work: HTTP 401: it did not accept the service's key."
    assert trial(api_key_env="OUR_KEY") == {"works": False, "report": report}
    assert "Base URL" in trial(base_url="")["report"]


def test_a_trial_sends_no_key_that_saving_would_not(trial, provider, monkeypatch):
    for variable in ("OPENAI_API_KEY", "DATABASE_URL"):
        monkeypatch.setenv(variable, "secret")
        assert "API key variable" in trial(api_key_env=variable)["report"]
    assert provider.calls == []


def test_a_viewer_cannot_try_a_model(client, db, provider):
    viewer = User.objects.create(username="viewer", is_staff=True)
    viewer.user_permissions.add(Permission.objects.get(codename="view_languagemodel"))
    client.force_login(viewer)
    assert client.post(URL, {"name": "new", "base_url": provider.url, "timeout_s": 9}).status_code == 403
