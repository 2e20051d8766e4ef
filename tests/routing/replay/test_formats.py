import io
import json
import zipfile

import numpy as np
import pytest

from routing.config.input_files import InputError
from routing.replay.trace import read_records, trace_of

WIDE = """\
prompt,small,large,small_response,large_response
Is 91 prime?,False,True,Yes,No: it is 7 times 13.
Two and two?,pass,80%,4,Four.
"""
REPLIES = [
    {"prompt": "Is 91 prime?", "model": "small", "score": False, "response": "Yes"},
    {"prompt": "Two and two?", "model": "small", "score": "Pass", "response": "4"},
    {"prompt": "Is 91 prime?", "model": "large", "score": 1, "response": "No: it is 7 times 13."},
    {"prompt": "Two and two?", "model": "large", "score": 0.8, "response": "Four."},
]


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def headed(header):
    return header + WIDE[WIDE.index("\n") :]


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, b"\xff")
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def read_content(content, models=("small", "large"), **options):
        path = tmp_path / "upload"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return trace_of(read_records(path), models, None, source=path, **options)

    return read_content


SAME_RESULTS = {
    "column for each model": WIDE,
    "saved by a spreadsheet": "\ufeffMarch;;\r\n\r\n" + WIDE.replace(",", ";").replace("\n", "\r\n;;;;\r\n"),
    "other headings": headed("Question,Small (score),LARGE correct,small output,large|model_response"),
    "field first": headed("input,score_small,score_large,response_small,response_large"),
    "reply under the name": headed("prompt,small_score,large_score,small,large"),
    "line for each reply": json_lines(REPLIES),
    "an id for each reply": json_lines(reply | {"id": at} for at, reply in enumerate(REPLIES)),
    "other keys": json_lines(REPLIES).replace('"score"', '"Correct"').replace('"response"', '"output"'),
    "chat prompts": json_lines(each | {"prompt": [{"role": "user", "content": each["prompt"]}]} for each in REPLIES),
    "provider prefixes": json_lines(reply | {"model": f"acme:chat:{reply['model']}"} for reply in REPLIES),
    "row for each reply": "\n".join(",".join(map(str, row)) for row in [REPLIES[0], *map(dict.values, REPLIES)]),
    "line for each prompt": json_lines(
        {"prompt": REPLIES[at]["prompt"], "outcomes": {"small": REPLIES[at], "large": REPLIES[at + 2]}} for at in (0, 1)
    ),
}


@pytest.mark.parametrize("name", SAME_RESULTS)
def test_every_layout_gives_the_same_trace(read, name):
    trace = read(SAME_RESULTS[name])
    assert trace.prompts == ["Is 91 prime?", "Two and two?"]
    assert (trace.scores.tolist(), trace.tokens[1].tolist()) == ([[0, 1], [1, 0.8]], [[1, 6], [1, 2]])


def test_a_count_is_preferred_to_the_text(read):
    assert read(json_lines(reply | {"completion_tokens": 90} for reply in REPLIES)).tokens[1].min() == 90


def test_a_prompt_that_was_asked_twice_is_two_prompts(read):
    assert read(json_lines(REPLIES * 2)).scores.tolist() == [[0, 1], [1, 0.8]] * 2


def test_an_answer_that_never_differs_between_models_is_the_reference(read):
    assert read(json_lines(reply | {"answer": "4"} for reply in REPLIES)).same_as.tolist() == [[0, 1], [0, 1]]
    answered = [reply | {"answer": answer} for reply, answer in zip(REPLIES, ["yes", "4", "no", "4"], strict=True)]
    assert read(json_lines(answered)).same_as.tolist() == [[0, 1], [0, 0]]


def test_an_incomplete_trace_has_nan_for_what_it_lacks(read):
    trace = read(WIDE.replace("pass", ""), ["small", "large", "new"], complete=False)
    np.testing.assert_equal(trace.scores, [[0, 1, np.nan], [np.nan, 0.8, np.nan]])
    assert (np.isnan(trace.tokens) == np.isnan(trace.scores)).all()


def test_an_incomplete_trace_needs_one_of_the_models(read):
    with pytest.raises(InputError, match="has outcomes for large, small, and none for a, b"):
        read(WIDE, ["a", "b"], complete=False)


def test_a_models_own_name_comes_before_an_alias(read):
    assert read(WIDE, ["small", "big"], aliases={"small": "big", "Large": "big"}).scores.tolist() == [[0, 1], [1, 0.8]]


def test_two_providers_of_one_model_are_not_mixed(read):
    with pytest.raises(InputError, match='"a:m" and "b:m" could both be "m"'):
        read(WIDE.replace("small", "a:m").replace("large", "b:m"), ["m"])


ONE_LINE = {
    "line 3: small: score: should be from 0 to 1": WIDE.replace("pass", "n/a"),
    'line 2: a cell opens with " and is not closed': WIDE.replace("No:", '"No:'),
    'line 4: "Average" looks like a summary': WIDE + "Average,0.5,0.9,,\n",
    'two columns for the response of "small"': WIDE.replace("large_response", "small_reply"),
    "NAME_response or NAME_output_tokens": "prompt,small,large\n" + "Why?,1,0\n" * 5000,
    'no outcome for "large", like 4,999 more': json_lines([REPLIES[0]] * 5001 + [REPLIES[2]]),
    "has neither model nor outcomes": json_lines([{"text": "Hi"}] * 5000),
    "neither one JSON document": json.dumps({"results": list(range(5000))}, indent=2)[:-9],
    "is an Inspect log": json.dumps({"version": 2, "eval": {}, "plan": {}, "samples": [{}] * 5000}, indent=2),
    "is an Inspect log, which": zipped("header.json"),
    "is a workbook": zipped("xl/workbook.xml"),
    "is lm-eval's samples": json_lines({"doc_id": at, "doc": {}, "resps": [["4"]]} for at in range(5000)),
    "is lm-eval's samples of": json.dumps([{"doc_id": 0, "resps": []}], indent=2),
}


@pytest.mark.parametrize("message", ONE_LINE)
def test_a_file_that_cannot_be_read_gets_one_line(read, message):
    with pytest.raises(InputError, match=message) as raised:
        read(ONE_LINE[message])
    assert len(raised.value.problems) == 1


def test_reading_stops_when_every_line_is_wrong(read):
    with pytest.raises(InputError, match=r"line 3: score: is empty\n.*stopped at line 50, after 50 problems$"):
        read(json_lines([{"prompt": "Hi", "model": "small"}] * 5000))


def test_a_confidence_is_read_as_a_spreadsheet_writes_it(tmp_path):
    header = "prompt;model;score;output_tokens;Confidence\n"
    (path := tmp_path / "results.csv").write_text(f"{header}A;m;1;5;0,99\nB;m;0;5;75%\nC;m;1;5;\n")
    trace = trace_of(read_records(path), ["m"], None, source=path)
    assert trace.confidence[:, 0] == pytest.approx([0.99, 0.75, np.nan], nan_ok=True)
    path.write_text(f"{header}A;m;1;5;high\n")
    with pytest.raises(InputError, match="confidence"):
        read_records(path)
