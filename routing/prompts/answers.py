"""The part of a reply that is compared between models."""

import re

SEARCHED_CHARS = 2_000  # A final answer stands at the end.


def final_answer(text: str, pattern: str) -> str:
    r"""The last match of `pattern`, or of its groups, and else all of the text.

    >>> final_answer("Not Answer: A but Answer: B.", r"Answer: (\w)"), final_answer(" No idea. ", r"Answer: (\w)")
    ('B', 'No idea.')
    """
    found = re.findall(pattern, text[-SEARCHED_CHARS:]) if pattern else []
    last = found[-1] if found else ""
    return (last if isinstance(last, str) else "\n".join(last)).strip() or text.strip()
