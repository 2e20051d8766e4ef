from hypothesis import given, settings
from hypothesis import strategies as st

from routing.prompts.cutting import fitted
from routing.prompts.messages import Message, ToolCall

QUESTION = "Is the kettle covered?"
TEXT = st.integers(0, 30_000).map(lambda size: "x" * size)
CALLS = st.lists(st.builds(ToolCall, st.just("id"), st.just("search"), TEXT), min_size=1, max_size=3)
HISTORY = st.builds(Message, st.sampled_from(["system", "user", "assistant", "tool"]), TEXT)
STEP = st.builds(Message, st.just("assistant"), TEXT, CALLS) | st.builds(Message, st.just("tool"), TEXT)


@settings(derandomize=True, deadline=None)
@given(st.lists(HISTORY, max_size=30), TEXT, TEXT, st.lists(STEP, max_size=30), st.integers(500, 50_000))
def test_any_conversation_fits_and_keeps_its_question(history, before, after, steps, chars):
    kept = fitted([*history, Message("user", before + QUESTION + after), *steps], chars, QUESTION)
    assert any(QUESTION in message.text for message in kept)
    assert sum(len(message.with_calls) for message in kept) < 1.3 * chars + 300
