import json

import pytest

from feedback.examples.prompts import MAX_PROMPTS, read_prompts
from routing.config.input_files import InputError

ASKED = ["Hello, who are you?", "What is 2 + 2?"]


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def read(tmp_path):
    def run(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return [prompt.messages for prompt in read_prompts(tmp_path / name)]

    return run


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "\ufeffHello, who are you?\r\n\r\nWhat is 2 + 2?\r\nWhat is 2 + 2?"),
        ("p.csv", 'id,Question\n1,"Hello, who are you?"\n2,What is 2 + 2?\n'),
        ("p.csv", "Our prompts\n\nid;prompt\n1;Hello, who are you?\n;\n2;What is 2 + 2?\n"),
        ("p.csv", "prompt\nHello, who are you?\nWhat is 2 + 2?\n"),
        ("p.txt", "id\tprompt\n1\tHello, who are you?\n2\tWhat is 2 + 2?\n"),
        ("p.jsonl", f"{json.dumps({'prompt': ASKED[0]})}\n{json.dumps({'messages': [user(ASKED[1])]})}\n"),
        ("p", json.dumps(ASKED, indent=1)),
    ],
)
def test_every_format_gives_the_same_prompts(read, name, text):
    assert read(name, text) == [[user(each)] for each in ASKED]


@pytest.mark.parametrize("first", ["[urgent] Help me", "Question, what is the time in Oslo?", "{name} is my name"])
def test_a_line_of_text_is_not_taken_for_json_or_a_header(read, first):
    assert read("p.txt", f"{first}\n") == [[user(first)]]


def test_a_system_prompt_is_sent_and_a_logged_reply_is_not(read):
    logged = {"system": "Be brief.", "messages": [user("Hi"), {"role": "assistant", "content": "Hello"}]}
    assert read("p.jsonl", json.dumps(logged)) == [[{"role": "system", "content": "Be brief."}, user("Hi")]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.txt", "\n", "holds no prompts"),
        ("p.csv", "id,body\n1,Hi\n", 'no column is named "prompt"'),
        ("p.csv", "id,prompt\n1,Hi, you\n", "line 2: quote"),
        ("p.csv", 'id,prompt\n1,"Hi\n2,Bye\n', "line 2: quote"),
        ("p.jsonl", '{"prompt": "Hi"}\n{"body": "Hi"}\n', 'line 2: needs a "prompt"'),
        ("p.jsonl", '{"prompt": "Hi"}\n{"prompt": \n', "line 2: not one JSON object"),
        pytest.param("p.txt", "\n".join(map(str, range(MAX_PROMPTS + 1))), "more than 10,000", id="too many"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(name, text)
