"""Runs docker-compose.yml's own commands as processes, with this machine's addresses in place of the containers'."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.load import CONFIGURATION
from tests.support.processes import Installation, free_port, wait_until_healthy
from tests.support.waiting import eventually

PUBLIC = {"SLAR_PUBLIC_URL": "https://slar.example"}


@pytest.fixture
def services(request):
    return yaml.safe_load((request.config.rootpath / "docker-compose.yml").read_text())["services"]


def test_compose_has_no_default_secret(services):
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            assert ":?" in value or not re.search("SECRET|PASSWORD|DATABASE", name)


@pytest.mark.skipif("DATABASE_URL" not in os.environ, reason="runs with the Postgres and Redis suite")
def test_composes_commands_serve_behind_a_tls_proxy_and_pass_their_health_checks(services, installation):
    port = free_port()
    installation.environment |= PUBLIC | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def local(words):
        here = (word.replace("8000", str(port)).replace("0.0.0.0", "127.0.0.1") for word in words)
        return [re.sub(r"\$\{\w+:-(.*)}", r"\1", word) for word in here]

    def healthy(name):
        check = local(services[name]["healthcheck"]["test"][1:])
        return subprocess.run(check, env=installation.environment, capture_output=True).returncode == 0

    installation.run(*services["migrate"]["command"][1:])
    assert not healthy("worker")
    web, *_ = (installation.start(*local(services[name]["command"])[1:]) for name in ("web", "worker", "beat"))
    web.url = f"http://127.0.0.1:{port}"
    wait_until_healthy(web)
    for name in ("web", "worker", "beat"):
        eventually(lambda name=name: healthy(name))

    installation.apply(CONFIGURATION)
    api = installation.client(web)
    api.post("/api/v1/route", json={"task": "support", "prompt": "Hi"}).raise_for_status()
    eventually(lambda: api.get("/api/v1/tasks/support").json()["requests"] == 1)

    installation.environment["DJANGO_SUPERUSER_PASSWORD"] = "a long enough password"
    installation.run("createsuperuser", "--noinput", "--username", "operator", "--email", "operator@slar.example")
    proxied = {"Host": "slar.example", "X-Forwarded-Proto": "https", "Origin": PUBLIC["SLAR_PUBLIC_URL"]}
    token = httpx.get(f"{web.url}/login/", headers=proxied).headers["Set-Cookie"].split(";")[0]
    form = {"username": "operator", "password": "a long enough password", "csrfmiddlewaretoken": token.split("=")[1]}
    logged_in = httpx.post(f"{web.url}/login/", data=form, headers=proxied | {"Cookie": token})
    assert logged_in.status_code == 302
    assert all("Secure" in cookie for cookie in logged_in.headers.get_list("Set-Cookie"))
    assert httpx.get(f"{web.url}/login/").headers["Location"] == "https://slar.example/login/"


def test_djangos_deployment_check_is_clean(tmp_path):
    assert "no issues (0 silenced)" in Installation(tmp_path, **PUBLIC).run("check", "--deploy").stdout


@pytest.mark.parametrize(
    "variable", ["SLAR_PUBLIC_URL=slar.example", "SLAR_DECISION_DAYS=0", "DATABASE_URL=mysql://db/x", "REDIS_URL=redis"]
)
def test_a_bad_setting_is_named(tmp_path, variable):
    name, value = variable.split("=")
    refused = Installation(tmp_path, **{name: value}).run("export", check=False)
    assert refused.stderr.startswith(f"slarconsole: {name} must")
