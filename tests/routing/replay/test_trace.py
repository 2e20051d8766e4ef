import gzip
import json

import pytest

from routing.config.input_files import InputError
from routing.replay.trace import read_records, trace_of

MODELS = ["small", "large"]
CLEAN = """\
id,prompt,model,score,input_tokens,output_tokens
a,"Two lines,
one ""quote"".",small,0.5,12,1200
a,"Two lines,
one ""quote"".",large,1,12,30
b,Straße?,small,0,3,5
b,Straße?,large,1,3,6
"""
EUROPEAN = """\
Evaluation of March;;;;;
;;;;;
ID; Prompt ;Model;SCORE;Input Tokens;Output tokens;Notes
a;"Two lines,
one ""quote"".";small;0,5;12;1.200;slow
b;Straße?;small;FALSE;3;5
;;;;;
ID; Prompt ;Model;SCORE;Input Tokens;Output tokens;Notes
a;;large;1,00E+00;;30,0
b;Straße?;Large;100 %;3;6
"""


def read_trace(path, models, task=None):
    return trace_of(read_records(path), models, task, source=path)


def line(**changes):
    outcomes = {name: {"score": 1, "output_tokens": 5} for name in MODELS}
    return json.dumps({"id": "q", "task": "math", "prompt": "One and one?", "outcomes": outcomes} | changes) + "\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="trace.csv", task=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_trace(tmp_path / name, MODELS, task)

    return read_text


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), EUROPEAN])
def test_a_spreadsheet_reads_however_it_was_saved(read, text):
    trace = read(text)
    assert (trace.ids, trace.prompts) == (["a", "b"], ['Two lines,\none "quote".', "Straße?"])
    assert trace.scores.tolist() == [[0.5, 1], [0, 1]]
    assert trace.tokens[1].tolist() == [[1200, 30], [5, 6]]
    assert trace.input_tokens.tolist() == [12, 3]


def test_without_ids_rows_are_joined_by_their_prompt(read):
    prompt = "word " * 100_000 + "end"
    trace = read(f"prompt\tmodel\tscore\toutput_tokens\n{prompt}\tlarge\t1\t9\n{prompt}\tsmall\t0\t2\n")
    assert (trace.ids, trace.scores.tolist(), trace.input_tokens.tolist()) == ([2], [[0, 1]], [125_001])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("small,0,3", "small,4,3", 'line 6: score: should be from 0 to 1.*not "4"'),
        ("small,0,3", "small,,3", "line 6: score: is empty"),
        ("3,6", "3,many", 'line 7: output_tokens: should be a number, not "many"'),
        ("3,6", "3,-6", "line 7: output_tokens: should be greater than or equal to 0"),
        ("1200", "1.200", "line 2: output_tokens: .* could be a decimal or thousands"),
        ("Straße?,large", "Straße?,small", 'line 7: a second row for "small"'),
        ("Straße?,large", "Road?,large", 'line 7: the id "b" has another prompt on line 6'),
        ("Straße?,large", "Well, then,large", "line 7: more cells than the header"),
        ("b,Straße?,large,1,3,6\n", "", 'line 6: this prompt has no outcome for "large"'),
        ("score", "grade", "line 1: the header .* lacks score"),
        ("large", "lagre", 'no outcomes for "large"'),
    ],
)
def test_a_bad_row_is_reported_with_its_line_and_cause(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


def test_names_match_whatever_their_case_and_spaces(read):
    trace = read(line() + line(task=" Math").replace("small", "Small ") + line(task="art"), "trace.jsonl", "math")
    assert (len(trace), trace.left_out) == (2, 1)


def test_json_lines_may_be_gzipped_and_hold_other_tasks(read):
    text = line(id=7, prompt="\ud800\u2028") + "\n" + line(task="other", outcomes={})
    trace = read(gzip.compress(text.encode()), "trace.jsonl.gz", "math")
    assert (trace.ids, trace.prompts) == ([7], ["\ud800\u2028"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (line() + line()[:30], "line 2: not one JSON object a line"),
        (f"[\n{line()}]", "line 1: starts a JSON array"),
        (line() + "[1]", "line 2: should be one JSON object"),
        (line() + "[" * 100_000, "line 2: nested too deeply"),
        (line(prompt=None), "line 1: prompt: is required, or else messages"),
        (line(input_tokens=float("nan")), "line 1: input_tokens"),
        (
            line().replace('"score": 1', '"score": 80'),
            "line 1: outcomes.small.score: should be less than or equal to 1",
        ),
        (line(prompt=None) * 25, "and 15 more$"),
        ("\n", "holds no prompts"),
        (line().encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(10),
)
def test_a_bad_json_line_is_reported_with_its_number_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "trace.jsonl")
