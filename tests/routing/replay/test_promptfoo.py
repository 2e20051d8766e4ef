"""The files in results/ were written by promptfoo 0.121.20 against a mock, less paths and indents.

The run has two prompts (text and chat), three tests, and the providers openai:gpt-4o-mini and, labelled "large",
openai:chat:gpt-4o. The first fails one of two assertions in the second test, and its call fails in the third.
"""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

from routing.config.input_files import InputError
from routing.replay.trace import read_records, trace_of

RESULTS = Path(__file__).with_name("results")
SCORES = [[1, 1], [1, 1], [0, 1], [0, 1]]


def read(path, models=("gpt-4o-mini", "large"), **options):
    return trace_of(read_records(path), models, None, source=path, **options)


@pytest.fixture
def document():
    return json.loads((RESULTS / "promptfoo.json").read_text())


@pytest.fixture
def results(document):
    return document["results"]["results"]


@pytest.fixture
def saved(tmp_path, document):
    def save(text=None):
        (tmp_path / "upload").write_text(text or json.dumps(document, indent=2))
        return tmp_path / "upload"

    return save


def test_the_verdict_is_the_score_and_the_counts_are_the_providers():
    trace = read(RESULTS / "promptfoo.json")
    assert trace.scores.tolist() == SCORES
    assert trace.tokens[:, 0].tolist() == [[20, 20], [3, 30], [4, 4], [0, 0]]


def test_it_may_be_indented_or_a_line_for_each_result(saved, results):
    assert read(saved()).scores.tolist() == SCORES
    assert read(saved("\n".join(map(json.dumps, results)))).scores.tolist() == SCORES


def test_a_chat_prompt_becomes_messages():
    text, chat, *_ = read_records(RESULTS / "promptfoo.json")
    assert text.prompt == "Answer: What is 7 times 8?"
    assert [message.text for message in chat.conversation] == ["Be brief.", "What is 7 times 8?"]


@pytest.mark.parametrize(
    ("models", "aliases"),
    [(["gpt-4o-mini", "gpt-4o"], None), (["small", "big"], {"openai/gpt-4o-mini": "small", "gpt-4o": "big"})],
)
def test_a_provider_is_known_by_its_id_as_well_as_its_label(models, aliases):
    assert read(RESULTS / "promptfoo.json", models, aliases=aliases).scores.tolist() == SCORES


def test_a_labelled_provider_counts_for_one_model_only():
    with pytest.raises(InputError, match='no outcomes for "gpt-4o"'):
        read(RESULTS / "promptfoo.json", ["large", "gpt-4o"])


def test_a_failed_call_is_no_score():
    assert read(RESULTS / "promptfoo.json").unscored == 2
    assert read(RESULTS / "promptfoo.json", ["large"]).unscored == 0
    np.testing.assert_equal(read(RESULTS / "promptfoo.json", complete=False).scores[4:], [[np.nan, 1]] * 2)


def test_a_failed_grader_is_no_score(saved, results):
    results[0]["gradingResult"]["componentResults"][0]["metadata"] = {"graderError": True}
    assert read(saved()).unscored == 3


def test_a_cached_reply_is_measured_by_its_text():
    trace = read(RESULTS / "promptfoo-cached.json")
    assert (trace.scores.tolist(), trace.tokens[1, 2].tolist()) == (SCORES, [1, 6])


def test_repeats_are_averaged(saved, results):
    results.append(copy.deepcopy(results[0]) | {"testIdx": 3, "success": False, "failureReason": 1})
    assert read(saved()).scores.tolist() == [[0.5, 1], *SCORES[1:]]


def test_reasoning_that_only_the_total_holds_is_output(saved, results):
    results[0]["response"]["tokenUsage"] |= {"total": 523, "completionDetails": {"reasoning": 500}}
    assert read(saved()).tokens[1, 0, 0] == 503


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gradingResult": {"reason": "No assertions"}}, "the tests have no assertions"),
        ({"provider": {"id": "openai:gpt-4o"}}, "give each its own label"),
        ({"prompt": {"raw": "[prompt stripped]"}}, "left the prompts out"),
        ({"provider": None}, "result 1: provider.id: is required"),
    ],
)
def test_a_run_that_cannot_be_used_says_why(saved, results, change, message):
    for result in results:
        result.update(change)
    with pytest.raises(InputError, match=message):
        read(saved())


def test_its_csv_gets_one_line_that_asks_for_the_json():
    with pytest.raises(InputError, match=r"\A.*is promptfoo's CSV.*-o results.json\Z"):
        read_records(RESULTS / "promptfoo.csv")
