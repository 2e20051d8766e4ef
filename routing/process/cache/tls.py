"""How the cache and the broker both read a `rediss://` address. Left to itself, the broker accepts any certificate."""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.connection import parse_url

VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}


def tls_options(url: str) -> dict[str, Any]:
    if not url.startswith("rediss://"):
        return {}
    options = parse_url(url)  # type: ignore[no-untyped-call]
    return VERIFIED | {name: value for name, value in options.items() if name.startswith("ssl_")}


def without_tls_options(url: str) -> str:
    """Kombu lets any of them in an address replace all the others."""
    parts = urlsplit(url)
    others = [(name, value) for name, value in parse_qsl(parts.query) if not name.startswith("ssl_")]
    return parts._replace(query=urlencode(others)).geturl()
