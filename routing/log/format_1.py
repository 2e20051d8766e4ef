"""Brings up to date what release 0.1.0 wrote. Its records can still be waiting in a spool."""

import re
from typing import Any

_ROLE = re.compile(r"(?:\A|\n\n)(system|developer|user|assistant|tool): ")


def messages_of(text: str) -> list[dict[str, str]]:
    """A conversation was stored as one text, with each message after its role.

    >>> messages_of("system: Be brief.\\n\\nuser: Hi")
    [{'role': 'system', 'text': 'Be brief.'}, {'role': 'user', 'text': 'Hi'}]
    """
    before, *parts = _ROLE.split(text)
    if before or len(parts) < 4:
        return [{"role": "user", "text": text}]
    roles = (role.replace("developer", "system") for role in parts[::2])
    return [{"role": role, "text": said} for role, said in zip(roles, parts[1::2], strict=True)]


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """A record as Django serialises it. A field that was added since takes its default."""
    fields = dict(record["fields"])
    if record["model"] == "routing.prompttext" and "text" in fields:
        fields["stored_messages"] = messages_of(fields.pop("text"))
    return record | {"fields": fields}
