"""Finds what the user asked, among the template and the retrieved text that an application wraps around it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import log
from statistics import median

from routing.prompts.messages import Message, transcript, users_turn

SHORT_CHARS = 300  # A turn this short is read whole.
PLAIN_CHARS = 1200  # So is this much text that names no document and no question.
FOLLOW_UP_CHARS = 40  # "Why?" is read with the question before it.
SCANNED_CHARS = 30_000  # From each end of a turn.
LONG_LINE_CHARS = 400  # A longer line is taken sentence by sentence.
TAIL_CHARS = 200  # A paragraph this short after the question belongs to it, as its options do.
MARKER_CHARS = 40  # This much of a template is kept, which tells a task's templates apart.
MIN_RECURRENCES = 3
RECURRING_SHARE = 0.05
REMEMBERED = 20_000  # Digests of lines, for each task.

_QUESTION = r"(?:question|query|frage|pregunta|pergunta|domanda|вопрос|问题|質問|질문)"
_DOCUMENT = (
    r"(?:(?:con|kon)te[xs]t[eo]?|do[ck]umento?[se]?|docs?|sources?|passages?|excerpts?|snippets?|chunks?|references?"
    r"|results?|articles?|knowledge|background)"
)
_LEAD = r"[\W_]{0,6}(?:[\w']{1,12}[ _]){0,2}?"
_LABEL = re.compile(
    rf"(?P<closing>\s*</\w)|(?P<question>{_LEAD}(?:{_QUESTION}|user|customer|q)\s?(?:[:：>]|[\W_]*$))"
    rf"|(?P<document>{_LEAD}{_DOCUMENT}\b(?:[^:>.?]{{0,60}}[:>]|[\W\d_]*$)|\[\w{{0,10}}[ -]?\d+\](?![,.]))",
    re.IGNORECASE,
)


@dataclass(slots=True)
class _Paragraph:
    label: str | None  # "question" or "document": the last label before it.
    labelled: bool  # It directly follows that label.
    opens_run: bool  # It follows the template, or the start.
    closes_run: bool = False
    pieces: list[str] = field(default_factory=list)


class QuestionReader:
    """One task's reader. It learns the task's template from the turns that it reads, and keeps only digests."""

    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()
        self._turns = 0
        self._lean = 0.0  # How much more the first paragraph has looked like the question than the last.

    def read(self, messages: Sequence[Message]) -> tuple[str, str]:
        """The question as the user wrote it, and the text that the predictor reads for it."""
        if not (turn := users_turn(messages)):
            return "", transcript(messages)
        question, read = self._asked_in(messages, turn)
        if len(question) < FOLLOW_UP_CHARS and (earlier := users_turn(messages, turn[0])):
            read = f"{self._asked_in(messages, earlier)[1]}\n{read}"
        return question, read

    def _asked_in(self, messages: Sequence[Message], turn: list[int]) -> tuple[str, str]:
        text = "\n\n".join([messages[at].text for at in turn])
        if len(text) <= SHORT_CHARS:
            return text, text
        scanned = text if len(text) <= 2 * SCANNED_CHARS else f"{text[:SCANNED_CHARS]}\n\n{text[-SCANNED_CHARS:]}"
        pieces = _pieces(scanned)
        paragraphs, markers = _paragraphs(pieces, self._recurring(scanned, pieces))
        if not (chosen := self._choose(paragraphs)):
            return text, text
        start, last = text.find(chosen[0].pieces[0]), chosen[-1].pieces[-1]
        question = text[start : text.find(last, start) + len(last)]
        return question, "\n".join([*(piece for paragraph in chosen for piece in paragraph.pieces), *markers])

    def _recurring(self, text: str, pieces: list[str]) -> list[bool]:
        seen, digests = self._seen, list(map(hash, pieces))
        if (whole := hash((text,))) not in seen:  # The same turn again, as in a tool loop, shows no template.
            seen.update({whole, *digests})
            self._turns += 1
        least = max(MIN_RECURRENCES, RECURRING_SHARE * self._turns)
        recurring = [seen[digest] >= least for digest in digests]
        if len(seen) > REMEMBERED:
            self._seen = Counter({digest: count // 2 for digest, count in seen.items() if count > 1})
            self._turns //= 2
        return recurring

    def _choose(self, paragraphs: list[_Paragraph]) -> list[_Paragraph]:
        if len(paragraphs) < 2:
            return paragraphs
        sizes = [sum(map(len, paragraph.pieces)) for paragraph in paragraphs]
        if sum(sizes) <= PLAIN_CHARS and not any(each.label for each in paragraphs):
            return paragraphs
        usual = median(sizes)
        # A corpus gives the same passage to many questions.
        known = [self._seen[hash(max(paragraph.pieces, key=len))] > 1 for paragraph in paragraphs]
        scores = [
            _likeness(each, size / usual) - 0.7 * old for each, size, old in zip(paragraphs, sizes, known, strict=True)
        ]
        self._lean += (scores[0] - scores[-1] - self._lean) / min(self._turns + 1, 50)
        scores[0 if self._lean > 0 else -1] += min(2 * abs(self._lean), 1.5)
        first = max(reversed(range(len(scores))), key=scores.__getitem__)
        end = first + 1
        while end < len(scores) and _continues(paragraphs[end], sizes[end]):
            end += 1
        return paragraphs[first:end]


def _pieces(text: str) -> list[str]:
    pieces: list[str] = []
    for line in text.split("\n"):
        if len(line) > LONG_LINE_CHARS:
            broken = line.strip()
            for mark in ".?!":  # Quicker than a regex, and one character is found far sooner than two.
                broken = broken.replace(f"{mark} ", f"{mark}\n") if mark in broken else broken
            pieces += filter(None, broken.split("\n"))
        else:
            pieces.append(line.strip())
    return pieces


def _paragraphs(pieces: list[str], recurring: list[bool]) -> tuple[list[_Paragraph], list[str]]:
    """What varies from turn to turn, and the start of each part of the template."""
    paragraphs: list[_Paragraph] = []
    markers: list[str] = []
    label, labelled, in_template, current = None, False, True, None
    for piece, recurs in zip(pieces, recurring, strict=True):
        if not piece:
            current = None
            continue
        if found := _LABEL.match(piece):
            label, labelled, current = None if found["closing"] else found.lastgroup, not found["closing"], None
        if found and (found["closing"] or found.end() == len(piece)):
            recurs = True  # A label on a line of its own.
        elif recurs and current and len(piece) < MARKER_CHARS:
            continue  # Such as "Options:", inside a paragraph.
        if recurs:
            if paragraphs:
                paragraphs[-1].closes_run = True
            if not found and not labelled:
                label = None
            if not found and (not in_template or not markers):
                markers.append(piece[:MARKER_CHARS])
            in_template, current = True, None
            continue
        if current is None:
            paragraphs.append(current := _Paragraph(label, labelled, opens_run=in_template))
        current.pieces.append(piece)
        labelled = in_template = False
    if paragraphs:
        paragraphs[-1].closes_run = True
    return paragraphs, markers


def _likeness(paragraph: _Paragraph, relative_size: float) -> float:
    """How much it looks like a question: by its label, its place beside the template, its marks and its size."""
    by_label = {"question": 1, "document": -1}.get(paragraph.label or "", 0) * (6 if paragraph.labelled else 1)
    at_edge = 2 * (paragraph.opens_run or paragraph.closes_run)
    asks = any("?" in piece or "？" in piece for piece in paragraph.pieces)
    prose = paragraph.pieces[-1].endswith(".")
    return by_label + at_edge + 0.8 * asks - 0.4 * prose - min(max(0.5 * log(relative_size), -0.6), 0.6)


def _continues(paragraph: _Paragraph, size: int) -> bool:
    if paragraph.labelled or paragraph.opens_run or paragraph.label == "document":
        return False
    return size < TAIL_CHARS
