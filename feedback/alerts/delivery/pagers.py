"""Has a paging service close the incident that it opened. Left alone, most would open a second to say so."""

from functools import partial
from typing import Any
from urllib.parse import quote

import requests
from apprise import NotifyBase
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

# Apprise's name for the id that ties an incident's messages together. Most of its pagers call it `dedup`.
ID_OPTIONS = {
    "signl4": "external_id",
    "pagertree": "thirdparty",
    **dict.fromkeys(("opsgenie", "jira"), "alias"),
    **dict.fromkeys(("splunk", "victorops"), "entity_id"),
}
OPEN_ONLY_BY_DEFAULT = ("pagerduty", "pagertree", "signl4")
GENIE_APIS = {"opsgenie": OPSGENIE_API_LOOKUP, "jira": JIRA_API_LOOKUP}


def with_incident(parts: dict[str, Any], incident: str) -> dict[str, Any]:
    """What the URL itself sets, stands."""
    scheme = parts["schema"]
    options: dict[str, Any] = {ID_OPTIONS.get(scheme, "dedup"): incident}
    if scheme in OPEN_ONLY_BY_DEFAULT:
        options["action"] = "map"
    if scheme in GENIE_APIS:  # A test would be a note on no incident, which Apprise drops and calls a success.
        options["mapping"] = {"info": "new"}
    return parts | {name: parts.get(name) or value for name, value in options.items()}


def close_by_alias(plugin: NotifyBase, scheme: str) -> None:
    """Call before sending an alert's end.

    Apprise closes Opsgenie's and Jira's incidents by ids that only the object that opened them remembers.
    """
    genie: Any = plugin
    if scheme in GENIE_APIS and genie.action == "map":
        genie.send = partial(_close, genie, GENIE_APIS[scheme][genie.region_name])


def _close(genie: Any, api: str, body: str, **_: Any) -> bool:
    note = {"source": genie.app_desc, "note": body}
    url = f"{api}/{quote(genie.alias, safe='')}/close"
    return bool(genie._fetch(requests.post, url, note, {"identifierType": "alias"})[0])
