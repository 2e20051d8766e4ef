import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from routing.config.price_catalogue import find_listing
from routing.models import ApiKey, LanguageModel

CHROMIUM = shutil.which("chromium")


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_an_operator_adds_a_model_from_the_catalogue_and_a_key(live_server, admin_client, provider):
    session = {"name": "sessionid", "value": admin_client.cookies["sessionid"].value, "url": live_server.url}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(base_url=live_server.url)
        page.context.add_cookies([session])
        page.goto("/admin/routing/languagemodel/add/")
        page.fill("#id_name", "gpt-6-luna")
        page.get_by_role("button", name="Use these").click()
        page.fill("#id_base_url", provider.url)
        page.get_by_role("button", name="Test connection").click()
        expect(page.locator("#connection")).to_contain_text("It works")
        page.click("[name=_save]")
        expect(page.get_by_text("was added successfully")).to_be_visible()

        page.goto("/admin/routing/apikey/add/")
        page.fill("#id_name", "shop")
        page.click("[name=_save]")
        expect(page.locator("#secret")).to_contain_text("slar_")
        page.wait_for_url("**/apikey/")
        page.reload()
        expect(page.locator("#secret")).to_have_count(0)
    model, listing = LanguageModel.objects.get(), find_listing("gpt-6-luna")
    assert {name: getattr(model, name) for name in listing.settings} == listing.settings
    assert ApiKey.objects.count() == 1
