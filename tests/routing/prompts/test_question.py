from random import Random

import pytest

from routing.prompts.messages import Message, ToolCall
from routing.prompts.question import QuestionReader

WORDS = [
    "order",
    "parcel",
    "refund",
    "invoice",
    "kettle",
    "lamp",
    "warranty",
    "carrier",
    "depot",
    "label",
    "weight",
    "customs",
    "address",
    "credit",
]
RULES = "\n".join(f"Rule {n}: answer from what is given, and say so if you do not know?" for n in range(20))


def sentence(rng, words):
    return " ".join(rng.choices(WORDS, k=words))


def documents(rng):
    return [f"{sentence(rng, 80)}." for _ in range(rng.randint(3, 5))]


@pytest.mark.parametrize(
    "layout",
    [
        lambda q, found: ["\n\n".join([*found, q, RULES])],
        lambda q, found: ["\n\n".join([RULES, q, *found])],
        lambda q, found: [f"{RULES}\nQuestion: {q}\nContext: {' '.join(found)}\nAnswer:"],
        lambda q, found: ["".join(f"<doc>\n{each}\n</doc>\n" for each in found) + f"\n{q}\n\n{RULES}"],
        lambda q, found: ["\n".join(f"[{n}] {each}" for n, each in enumerate(found)) + f"\n\n{q}"],
        lambda q, found: ["Context:\n" + "\n\n".join(found), q],
        lambda q, found: [f"{' '.join(found)} Frage: {q} {RULES.replace(chr(10), ' ')}"],
    ],
)
def test_the_question_is_found_among_instructions_and_documents(layout):
    rng, reader = Random(0), QuestionReader()
    for number in range(30):
        asked = f"Why is my {sentence(rng, 9)}?"
        turn = [Message("user", text) for text in layout(asked, documents(rng))]
        question, read = reader.read([Message("system", RULES), *turn])
        if number >= 5:
            assert question.endswith(asked) and len(question) < len(asked) + 12
            assert asked in read and len(read) < len(asked) + 100


def test_where_only_the_document_varies_it_is_what_is_read():
    rng, reader = Random(0), QuestionReader()
    for _ in range(5):
        document = sentence(rng, 90)
        question, _ = reader.read([Message("user", f"Question: what is due?\n\n<document>\n{document}\n</document>")])
    assert question == document


def test_every_step_of_a_tool_loop_reads_the_same_question():
    asked, reader = "\n\n".join(documents(Random(0))[:2])[:900], QuestionReader()
    messages = [Message("user", "An earlier question"), Message("assistant", "Done."), Message("user", asked)]
    for step in range(6):
        assert reader.read(messages)[0] == asked.strip()
        messages += [Message("assistant", "", [ToolCall(f"{step}", "search", "{}")]), Message("tool", "Results " * 500)]
