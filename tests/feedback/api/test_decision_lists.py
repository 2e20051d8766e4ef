import csv
import io
import json

import pytest

from feedback.reporting import decision_export
from feedback.settling.settle import settle
from tests.support.console import client_of
from tests.support.making import later, make_decisions, make_task

LIST = "/api/v1/decisions"


def listed(api, **query):
    return [each["id"] for each in api.get(LIST, params=query).raise_for_status().json()["items"]]


def test_tags_are_stored_found_and_paged(api, app):
    value = "Acme, Inc. = 100%"
    tagged = [each["id"] for each in app.route([{"prompt": "Hi", "tags": {"customer": value}, "user": "u"}] * 3)]
    app.route([{"prompt": "Hi", "tags": {"customer": "other"}}, {"prompt": "Hi"}])
    settle()
    first = api.get(LIST, params={"tag": f"customer={value}", "limit": 2}).json()
    last = api.get(LIST, params={"tag": f"customer={value}", "before": first["next"]}).json()
    assert [each["id"] for each in first["items"] + last["items"]] == listed(api, user="u")
    assert (set(listed(api, user="u")), last["next"], len(listed(api))) == (set(tagged), None, 5)
    assert last["items"][0] == api.get(f"{LIST}/{last['items'][0]['id']}").json()
    assert last["items"][0]["tags"] == {"customer": value}
    for tags in ({"a b": "c"}, {"a": ""}, {"a": "b" * 257}, {str(number): "b" for number in range(11)}):
        refused = api.post("/api/v1/route", json={"task": "support", "prompt": "Hi", "tags": tags})
        assert (refused.status_code, refused.json()["error"]["param"][:4]) == (422, "tags")


def test_a_key_lists_only_its_tasks(web, task, small):
    same = {"user": "u", "reference": "r", "tags": {"a": "b"}}
    (own,), (foreign,) = (make_decisions(each, 1, **same) for each in (task, make_task("other", [small])))
    settle()
    api = web.client(tasks=[task])
    for query in ({}, {"user": "u"}, {"q": "r"}, {"tag": "a=b"}, {"end": later().date()}):
        assert listed(api, **query) == [str(own.pk)]
        assert [json.loads(line)["id"] for line in api.get(f"{LIST}.jsonl", params=query).iter_lines()] == [str(own.pk)]
    assert listed(api, q=foreign.pk) == []
    assert api.get(LIST, params={"task": "other"}).status_code == 403
    assert {web.client(scopes=["route"]).get(path).status_code for path in (LIST, f"{LIST}.csv")} == {403}
    for query in ({"usr": "u"}, {"tag": "a"}, {"model": "gone"}, {"start": "soon"}, {"limit": 1001}, {"user": "\0"}):
        refused = api.get(LIST, params=query)
        assert (refused.status_code, refused.json()["error"]["param"]) == (422, *query)


@pytest.mark.filterwarnings("error:StreamingHttpResponse")  # Django's warning that it holds a whole file in memory.
def test_an_export_has_every_page_and_keeps_text_as_text(api, task, monkeypatch):
    monkeypatch.setattr(decision_export, "PAGE", 4)
    text = '=HYPERLINK("x"),\r\né'
    made = make_decisions(task, 10, user=text, reference="\t@x", tags={"customer": "-1+1"})
    settle()
    api.cookies["sessionid"] = client_of("Viewers").cookies["sessionid"].value
    for path in (LIST, "/decisions"):
        rows = list(csv.DictReader(io.StringIO(api.get(f"{path}.csv", params={"tag": "customer=-1+1"}).text, "")))
        assert [row["id"] for row in rows] == sorted((str(each.pk) for each in made), reverse=True)
        assert (rows[0]["user"], rows[0]["reference"], rows[0]["tag:customer"]) == (f"'{text}", "'\t@x", "'-1+1")
        assert [json.loads(line)["user"] for line in api.get(f"{path}.jsonl").iter_lines()] == [text] * 10
        assert api.get(f"{path}.csv", params={"user": "nobody"}).text.startswith('"id","created_at"')
