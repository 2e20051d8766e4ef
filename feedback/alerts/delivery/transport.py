"""All use of Apprise. A URL is a secret, so nothing that Apprise says about one is ever logged, stored or shown."""

import logging
import re
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.plugins import url_to_dict
from apprise.result import AppriseResultStatus

from feedback.alerts.delivery.messages import Message
from feedback.alerts.delivery.pagers import close_by_alias, with_incident
from feedback.models import Event, Severity

TIMEOUT_S = 20

for library in ("apprise", "urllib3", "oauthlib", "requests_oauthlib"):
    logging.getLogger(library).propagate = False
    logging.getLogger(library).addHandler(logging.NullHandler())
logging.getLogger("apprise").setLevel(logging.DEBUG)  # Only at this level does it say why a connection failed.

# An admin user need not have a shell, so a channel may neither act on the server nor have it read a file.
LOCAL_SCHEMES = frozenset(
    ("blink1", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "swiftdialog", "syslog", "windows")
)
FILE_OPTIONS = frozenset(("template", "keyfile", "subfile", "pgpkey", "pgppub", "pgpprv", "pgp_key", "pgp_privkey"))

# These carry text as data. Chat services read "@everyone" and "<!channel>" as calls to attention even in plain text.
VERBATIM_SCHEMES = frozenset(("json", "jsons", "xml", "xmls", "form", "forms", "mailto", "mailtos"))
MENTION = re.compile(r"(<|@)(?=\S)")
ZERO_WIDTH_SPACE = "\u200b"

UNUSABLE = (
    "Apprise cannot use this URL: write a webhook's whole address, as in https://example.com/hook, or "
    "check its scheme and parts against Apprise's list of services."
)
CAUSES = {
    r"error=(\d{3})\b": "The service answered with HTTP status {}.",
    r"(?i)connection refused": "The connection was refused.",
    r"(?i)timed out": "The service did not answer in time.",
    r"(?i)name or service not known|name resolution|failed to resolve": "The host's name could not be looked up.",
    r"(?i)certificate verify|\bSSL\b|STARTTLS": "A secure connection could not be made.",
    r"\((5\d\d), b?['\"]": "The mail server refused it with status {}.",
    r"(?i)connection error": "The connection failed.",
}


class UnusableUrl(ValueError):
    """Its text never quotes the URL."""


def service_of(url: str, *, trusted: bool) -> str:
    """The name of the service that a URL leads to. Raises UnusableUrl."""
    return str(_plugin(_parts(url, trusted=trusted), trusted=trusted).service_name)


def send(url: str, message: Message, *, trusted: bool) -> str:
    """Returns why it failed, or nothing. A URL is `trusted` when it comes from the server's own environment."""
    try:
        parts = _parts(url, trusted=trusted)
        plugin = _plugin(parts, trusted=trusted, incident=message.incident)
    except UnusableUrl as problem:
        return str(problem)
    if message.event == Event.RESOLVED:
        close_by_alias(plugin, parts["schema"])
    title, body = (
        text if parts["schema"] in VERBATIM_SCHEMES else MENTION.sub(rf"\1{ZERO_WIDTH_SPACE}", text)
        for text in (message.title, message.body)
    )
    with Apprise(plugin, asset=plugin.asset).notify(
        body, title, _notify_type(message), NotifyFormat.TEXT, timeout=TIMEOUT_S, log_level=logging.DEBUG
    ) as result:
        if result.status == AppriseResultStatus.TIMEOUT:
            return "The service did not answer in time."
        return "" if result else _cause([entry.message for entry in result.logs()])


def _parts(url: str, *, trusted: bool) -> dict[str, Any]:
    parts: dict[str, Any] | None = url_to_dict(url) or url_to_dict(_as_webhook(url))  # type: ignore[no-untyped-call]
    if not parts:
        raise UnusableUrl(UNUSABLE)
    if not trusted and parts["schema"] in LOCAL_SCHEMES:
        raise UnusableUrl("This service acts on the server itself. Only SLAR_ALERT_URLS may name it.")
    if not trusted and any(options.get(name) for options in (parts, parts.get("qsd") or {}) for name in FILE_OPTIONS):
        raise UnusableUrl("Templates and key files are read from the server. Only SLAR_ALERT_URLS may name them.")
    return parts


def _as_webhook(url: str) -> str:
    """A web address of no service that Apprise knows gets JSON. Apprise passes on only the parameters marked with `-`.

    >>> _as_webhook("https://example.com/hook?token=abc&v=2")
    'jsons://example.com/hook?-token=abc&-v=2'
    """
    address, mark, query = re.sub(r"(?i)^http(?=s?://)", "json", url).partition("?")
    return address + mark + "&".join(f"-{each}" for each in query.replace("+", "%20").split("&") if each)


def _plugin(parts: dict[str, Any], *, trusted: bool, incident: str = "") -> NotifyBase:
    no_files: dict[str, Any] = {} if trusted else {"allow_path": [], "allow_url": []}
    asset = AppriseAsset(app_id="SLAR Console", app_desc="SLAR Console", http_redirects=False, **no_files)
    plugin = Apprise.instantiate(with_incident(parts, incident), asset)
    if plugin is None:
        raise UnusableUrl(UNUSABLE)
    return plugin


def _notify_type(message: Message) -> NotifyType:
    if message.event == Event.TEST:
        return NotifyType.INFO
    if message.event == Event.RESOLVED:
        return NotifyType.SUCCESS
    return NotifyType.FAILURE if message.severity == Severity.CRITICAL else NotifyType.WARNING


def _cause(log: list[str]) -> str:
    said = "\n".join(line for line in log if "Payload" not in line and "URL:" not in line)
    for pattern, cause in CAUSES.items():
        if found := re.search(pattern, said):
            return cause.format(*found.groups())
    return "The service did not accept the message."
