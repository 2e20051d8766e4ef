import pytest

from routing.models import PromptText
from routing.prompts.messages import Message, ToolCall
from slarconsole.console.conversation import Conversation
from slarconsole.console.markdown import as_html


def arranged(*messages, question=""):
    return Conversation.of(PromptText(stored_messages=[each.as_json() for each in messages], question=question))


def test_the_question_is_in_view_and_every_other_message_is_in_a_fold():
    messages = [
        Message("system", "Policy. " * 2000),
        Message("user", "Hello"),
        Message("assistant", "Hi"),
        Message("user", "Document. " * 500 + "Is it covered?"),
        Message("assistant", "", [ToolCall("c1", "search", "{}")]),
        Message("tool", "Found", call_id="c1"),
    ]
    talk = arranged(*messages, question="Is it covered?")
    folds = dict(talk.folds_before + talk.folds_after)
    assert talk.question == "Is it covered?" and list(folds)[-1] == "Tool steps: search"
    assert [each.text for folded in folds.values() for each in folded] == [each.text for each in messages]


def test_a_short_message_is_shown_whole_and_a_conversation_needs_no_user():
    talk = arranged(Message("user", "My kettle leaks. Is it covered?"), question="Is it covered?")
    assert (talk.question, talk.folds_after) == ("My kettle leaks. Is it covered?", [])
    assert arranged(Message("system", "Write a poem.")).folds_before[0][0] == "Instructions"


def test_markdown_and_code_are_rendered():
    html = as_html("# Fix\n**Run** it:\n```sh\nif a<b; then\n  ls\nfi\n```\n|a|\n|-|\n|1|")
    assert all(part in html for part in ("<h4>Fix", "<strong>Run", "a&lt;b; then\n  ls", "<td>1"))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        '<div hx-get="/logout/">alert</div>',
        "[alert](javascript:alert(1))",
        "![alert](https://elsewhere.test/pixel.png)",
        "[hidden]: https://elsewhere.test/ 'alert'",
        "<!-- alert -->",
        pytest.param("[" * 40_000 + "<script>alert", id="too long to parse"),
    ],
)
def test_nothing_runs_is_fetched_or_is_hidden(text):
    html = as_html(text)
    assert "alert" in html and not any(part in html for part in ("<script", "<div", "<img", "<!--", 'href="java'))
