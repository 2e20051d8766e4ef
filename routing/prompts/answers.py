"""The part of a reply that is compared between models, and whether a reply declines to give one."""

import re

SEARCHED_CHARS = 2_000  # A final answer stands at the end.
_DECLINING = re.compile(
    r"\W*(I['’]m sorry|I am sorry|Sorry|I apologi[sz]e|Unfortunately,? I|As an AI|I (can ?not|can['’]t|won['’]t)"
    r"|I(['’]m| am) (unable|not able)|I (do not|don['’]t) (know|have))\b",
    re.IGNORECASE,
)


def answer_span(text: str, pattern: str) -> tuple[int, int] | None:
    """Where the last match of `pattern` stands, or its groups if it has any."""
    start = max(len(text) - SEARCHED_CHARS, 0)
    if not (found := list(re.finditer(pattern, text[start:])) if pattern else []):
        return None
    spans = [span for span in found[-1].regs[1:] or found[-1].regs if span[0] < span[1]]
    return (start + spans[0][0], start + max(end for _, end in spans)) if spans else None


def final_answer(text: str, pattern: str) -> str:
    r"""All of the text where `pattern` finds nothing.

    >>> final_answer("Not Answer: A but Answer: B.", r"Answer: (\w)"), final_answer(" No idea. ", r"Answer: (\w)")
    ('B', 'No idea.')
    """
    return text[slice(*answer_span(text, pattern) or (None,))].strip()


def reads_as_refusal(text: str) -> bool:
    """By its opening words, in English. What that is worth is learned, so a wrong guess costs little.

    >>> reads_as_refusal("I'm sorry, but I can't help."), reads_as_refusal("I can do that.")
    (True, False)
    """
    return bool(_DECLINING.match(text[:200]))
