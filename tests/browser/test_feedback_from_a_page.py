"""The manual's snippet, in a page of another origin."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import Error

from feedback.models import Feedback

pytestmark = pytest.mark.browser
MANUAL = Path(__file__).parents[2] / "docs/integrations.md"


def test_a_page_sends_a_thumb_only_from_an_origin_that_its_key_names(chromium, web, task):
    shop = web.url.replace("127.0.0.1", "localhost")
    snippet = re.search(r"```js\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1].replace("http://127.0.0.1:8000", web.url)
    send = f"async ([FEEDBACK_KEY, decisionId]) => {{ {snippet}; return reply.status }}"
    with chromium.new_context(bypass_csp=True) as context:
        page = context.new_page()
        page.goto(f"{shop}/healthz")
        with pytest.raises(Error, match="Failed to fetch"):
            page.evaluate(send, [web.client(scopes=["feedback"]).secret, "m0"])
        secret = web.client(scopes=["feedback"], origins=shop).secret
        assert [page.evaluate(send, [secret, decision]) for decision in ("m1", "")] == [202, 422]
    assert Feedback.objects.get().reference == "m1"
