"""Users' and models' text as HTML. Markup in it stays text, and nothing in it is hidden or fetched."""

from django.utils.html import format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

LONGEST = 30_000  # Characters. A longer text could take seconds to parse, and is shown as it is.
TOP_HEADING = 4  # The page's own headings come first.

# An image would call another host, and a link's definition or an entity would not show what was written.
_parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_parser.disable(["image", "reference", "entity"])


def as_html(text: str) -> SafeString:
    if len(text) > LONGEST:
        return format_html("<pre>{}</pre>", text)
    tokens = _parser.parse(text)
    for token in tokens:
        if token.type.startswith("heading_"):
            token.tag = f"h{min(int(token.tag[1]) + TOP_HEADING - 1, 6)}"
        for link in (child for child in token.children or () if child.type == "link_open"):
            link.attrs |= {"title": link.attrs["href"], "target": "_blank", "rel": "noopener noreferrer nofollow"}
    return SafeString(_parser.renderer.render(tokens, _parser.options, {}))
