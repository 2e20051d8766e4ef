"""The application's own labels on a request, such as its customer or feature."""

from collections.abc import Mapping
from urllib.parse import unquote

from routing.models.links import MAX_ID_CHARS, TAG_NAME

MAX_TAGS = 10


def checked_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Raises ValueError."""
    if len(tags) > MAX_TAGS:
        raise ValueError(f"a request has at most {MAX_TAGS} tags")
    for name, value in tags.items():
        if not TAG_NAME.fullmatch(name):
            raise ValueError(f"the name {name[:70]!r} should be 1 to 64 letters, digits, dots, dashes or underscores")
        if not 0 < len(value) <= MAX_ID_CHARS or "\0" in value:
            raise ValueError(f"the value of {name} should have 1 to {MAX_ID_CHARS} characters, and no NUL")
    return dict(tags)


def parse_tags(header: str) -> dict[str, str]:
    """Reads `customer=acme,feature=search`, with percent-encoded values. Raises ValueError."""
    pairs = [pair.partition("=") for pair in header.split(",") if pair.strip()]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError("it should be a list such as customer=acme,feature=search")
    return checked_tags({name.strip(): unquote(value.strip()) for name, _, value in pairs})
