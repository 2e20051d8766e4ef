"""What makes a model's endpoints and parameters valid."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from routing.models import LanguageModel
from routing.models.address import VARIABLE, Address
from routing.models.links import MAX_COUNT
from routing.upstream import credentials
from routing.upstream.protocols import PROTOCOLS

MAX_ENDPOINTS = 20
MAX_URL_CHARS = 500
KEPT_PARAMETERS = {"model", "messages", "input", "stream", "previous_response_id", "conversation", "background"}
KEPT_HEADERS = {"host", "content-length", "content-type", "transfer-encoding", "connection", "x-forwarded-host"}

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_NAME = re.compile(r"auth|key|token|secret|password|cookie|^sig(nature)?$", re.IGNORECASE)


def place_of(key: str, at: int, count: int) -> str:
    """Where a problem with one of `count` endpoints is shown."""
    return f"endpoints #{at + 1}.{key}" if count > 1 else key


def call_problems(model: LanguageModel, vouched: Collection[Address]) -> dict[str, str | None]:
    problems = {
        "parameters": _parameters_problem(model.parameters),
        "drop_parameters": _kept_problem(model.drop_parameters),
    }
    if (count := len(model.endpoints)) > MAX_ENDPOINTS:
        return problems | {"endpoints": f"a model has at most {MAX_ENDPOINTS} endpoints"}
    pairs = {(name, each.base_url) for each in vouched for name in each.variables}
    for at, stored in enumerate(model.endpoints):
        found = _address_problems(Address(**stored), pairs)
        if count > 1 and not stored.get("base_url"):
            found["base_url"] = "is needed"
        elif stored in model.endpoints[:at]:
            found["base_url"] = "this endpoint is listed twice"
        problems |= {place_of(key, at, count): problem for key, problem in found.items() if problem}
    return problems


def _address_problems(address: Address, vouched: Collection[tuple[str, str]]) -> dict[str, str | None]:
    url, limit = address.base_url, address.max_concurrency
    problems = {
        "base_url": url and _url_problem(url),
        "upstream_model": name_problem(address.upstream_model),
        "headers": _headers_problem(address.headers) or _values_problem(address.headers),
        "query": _values_problem(address.query),
    }
    if limit is not None and not 0 < limit <= MAX_COUNT:
        problems["max_concurrency"] = f"should be from 1 to {MAX_COUNT:,}, or empty for no limit"
    for variable, key in address.variables.items():
        problem = credentials.name_problem(variable)
        if not (problem or problems["base_url"] or (variable, url) in vouched):
            problem = credentials.pairing_problem(variable, url)
        problems[key] = problems.get(key) or problem
    return problems


def _headers_problem(headers: Mapping[str, str]) -> str | None:
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        return "a header's name should be letters, digits and dashes"
    return next((f"{name} is set by the gateway" for name in headers if name.lower() in KEPT_HEADERS), None)


def _values_problem(table: Mapping[str, str]) -> str | None:
    # A value is never quoted back: it may be a key, pasted by mistake.
    for name, value in table.items():
        if not (value.isprintable() and value.isascii()):
            return f"the value of {name} should be printable ASCII"
        if (_SECRET_NAME.search(name) or value.startswith(("sk-", "Bearer "))) and not VARIABLE.search(value):
            return f"{name} looks like a secret, which is never stored; name a variable, as in ${{AZURE_API_KEY}}"
    return None


def _parameters_problem(parameters: object) -> str | None:
    if not isinstance(parameters, dict):
        return "should be a table of names and values"
    tables = [parameters[name] for name in PROTOCOLS if name in parameters]
    if not all(isinstance(table, dict) for table in tables):
        return f"{', '.join(PROTOCOLS)} should each be a table of the parameters for that protocol"
    if "\\x00" in repr(parameters):
        return "holds a NUL character"
    return _kept_problem([*(parameters.keys() - PROTOCOLS.keys()), *(name for table in tables for name in table)])


def _kept_problem(names: Collection[str]) -> str | None:
    return next((f"{name} belongs to the request" for name in names if name in KEPT_PARAMETERS), None)


def name_problem(name: str) -> str | None:
    if name.isprintable() and name == name.strip():
        return None
    return "should have no control characters, and no space at either end"


def _url_problem(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or not url.isprintable() or " " in url or "\\" in url or len(url) > MAX_URL_CHARS:
        return "should be an http or https address, such as https://api.openai.com/v1"
    if "@" in parts.netloc or "?" in url or "#" in url:
        return "should hold no password, query or fragment; a key belongs in api_key_env, and a query in query"
    for protocol in PROTOCOLS.values():
        if parts.path.rstrip("/").endswith(protocol.path):
            return f"should end before {protocol.path}, which the gateway adds"
    return None
