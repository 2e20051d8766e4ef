import io

import httpx
import pytest
from django.core.management import CommandError, call_command

from feedback.models import Feedback
from routing import clock
from routing.models import ApiKey
from tests.support.making import edit

SHOP, OTHER = "https://shop.example.com", "https://other.example.com"
THUMB = {"reference": "m1", "signal": "thumbs_up"}
ALLOWED = "Access-Control-Allow-Origin"


@pytest.fixture
def shop(web, task):
    return web.client(scopes=["feedback"], origins=SHOP)


def preflight(web, path="/api/v1/feedback", origin=SHOP):
    return httpx.options(web.url + path, headers={"Origin": origin, "Access-Control-Request-Method": "POST"})


def test_a_preflight_passes_for_a_named_origin_and_for_feedback_only(web, shop):
    for path in ("/api/v1/feedback", "/api/v1/feedback/batch"):
        assert (preflight(web, path).status_code, preflight(web, path).headers[ALLOWED]) == (204, SHOP)
    refused = [preflight(web, path) for path in ("/api/v1/route", "/api/v1/tasks", "/v1/chat/completions")]
    refused += [preflight(web, origin=origin) for origin in (OTHER, f"{SHOP}.example.org", SHOP[:-1], "null")]
    edit(shop.key, revoked_at=clock.now())
    web.refresh()
    assert not any(reply.is_success or ALLOWED in reply.headers for reply in [*refused, preflight(web)])


def test_a_key_is_good_only_on_its_own_origins(web, api, shop):
    other = web.client(scopes=["feedback"], origins=OTHER)
    for client in (other, api):
        reply = client.post("/api/v1/feedback", json=THUMB, headers={"Origin": SHOP})
        assert (reply.status_code, ALLOWED in reply.headers) == (403, False)
    assert not Feedback.objects.exists()
    assert shop.post("/api/v1/feedback", json=THUMB).status_code == 202
    # As from the service's own page of API docs.
    assert api.post("/api/v1/feedback", json=THUMB, headers={"Origin": web.url}).status_code == 202


def test_the_key_command_writes_origins_as_browsers_send_them(db):
    options = ["--origin", "HTTPS://Shop.example.com:443/, http://localhost:3000", "--origin", "http://[::1]:80"]
    call_command("key", "shop", *options, stdout=io.StringIO())
    key = ApiKey.objects.get()
    assert (key.scopes, key.origins.split()) == (["feedback"], [SHOP, "http://localhost:3000", "http://[::1]"])


@pytest.mark.parametrize("origin", ["*", "null", "shop.example.com", f"{SHOP}/help", "https://*.example.com"])
def test_what_is_no_origin_makes_no_key(db, origin):
    with pytest.raises(CommandError, match="is not an origin"):
        call_command("key", "shop", "--origin", origin)
    assert not ApiKey.objects.exists()


def test_a_key_for_pages_can_have_no_other_scope(admin_client):
    form = {"name": "shop", "scopes": ["feedback", "audit"], "origins": SHOP}
    assert "feedback scope alone." in admin_client.post("/admin/routing/apikey/add/", form).context["errors"][0][0]
    admin_client.post("/admin/routing/apikey/add/", form | {"scopes": ["feedback"]})
    assert ApiKey.objects.get().origins == SHOP
