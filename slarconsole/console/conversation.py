"""A stored conversation, arranged for someone who must judge its answer: the question in view, and the rest folded."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from routing.models import PromptText
from routing.prompts.messages import Message, users_turn

WHOLE_UP_TO = 600  # Characters. Of a longer message, which mostly holds retrieved text, only the question is in view.


@dataclass(frozen=True)
class Conversation:
    instructions: Sequence[Message]
    earlier: Sequence[Message]
    question: str
    around: Sequence[Message]  # The messages that the question was taken from, where they hold more.
    steps: Sequence[Message]  # What came between the question and the answer.

    @classmethod
    def of(cls, prompt: PromptText) -> Conversation:
        messages = prompt.messages
        instructions = list(takewhile(lambda message: message.role == "system", messages))
        places = users_turn(messages)
        start, end = (places[0], places[-1] + 1) if places else (len(instructions),) * 2
        turn = messages[start:end]
        whole = "\n\n".join(message.text for message in turn if message.role == "user")
        in_short_message = len(whole) <= WHOLE_UP_TO and prompt.question in whole
        question = whole if in_short_message else prompt.question or whole
        around = turn if question.strip() != whole.strip() or len(turn) > len(places) else []
        return cls(instructions, messages[len(instructions) : start], question, around, messages[end:])

    @property
    def folds_before(self) -> list[tuple[str, Sequence[Message]]]:
        folds = {"Instructions": self.instructions, "Earlier in the conversation": self.earlier}
        return [(title, messages) for title, messages in folds.items() if messages]

    @property
    def folds_after(self) -> list[tuple[str, Sequence[Message]]]:
        called = ", ".join(dict.fromkeys(call.name for message in self.steps for call in message.calls))
        folds = {"All that came with the question": self.around}
        folds[f"Tool steps: {called}" if called else "After the question"] = self.steps
        return [(title, messages) for title, messages in folds.items() if messages]
