import pytest

from routing.models import LanguageModel
from routing.upstream.credentials import pairing_problem, upstream_key


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "ANY_PROVIDER_KEY", "HF_TOKEN", "AZURE_KEY_2", "LOCAL_APIKEY"])
def test_a_providers_key_is_read(monkeypatch, variable):
    monkeypatch.setenv(variable, "sk-1\n")
    assert upstream_key(variable) == "sk-1"


@pytest.mark.parametrize(
    "variable",
    ["DATABASE_URL", "REDIS_URL", "SLAR_SECRET_KEY", "SLAR_ALERT_URLS", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "HOME"],
)
def test_any_other_variable_is_never_read(monkeypatch, variable):
    monkeypatch.setenv(variable, "secret")
    assert upstream_key(variable) is None


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("variable", "url", "allowed"),
    [
        ("OPENAI_API_KEY", "https://api.openai.com/v1/", True),
        ("OPENAI_API_KEY", "https://api.openai.com.example.test/v1", False),
        ("OPENAI_API_KEY", "https://api.groq.com/openai/v1", False),
        ("STORED_KEY", "https://shared.test/ours", True),
        ("STORED_KEY", "https://shared.test/theirs", False),
        ("LISTED_KEY", "https://listed.test/v1", True),
        ("LISTED_KEY", "https://shared.test/ours", False),
        ("GITHUB_TOKEN", "https://listed.test/v1", False),
    ],
)
def test_the_admin_sends_a_key_only_where_it_was_paired(monkeypatch, variable, url, allowed):
    monkeypatch.setenv("SLAR_UPSTREAM_KEYS", "OTHER_KEY=https://other.test, LISTED_KEY=https://listed.test/v1")
    prices = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1}
    LanguageModel.objects.create(name="m", base_url="https://shared.test/ours", api_key_env="STORED_KEY", **prices)
    assert (pairing_problem(variable, url) is None) == allowed
