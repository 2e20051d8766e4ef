"""One endpoint of a model as it is configured. `LanguageModel.endpoints` stores a list of these as JSON."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

VARIABLE = re.compile(r"\$\{([^}]*)\}")  # In a header's or a query's value.


def account_in(endpoint_name: str) -> str:
    return endpoint_name.split(":")[1]


@dataclass(frozen=True)
class Address:
    base_url: str = ""
    api_key_env: str = ""
    max_concurrency: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    upstream_model: str = ""  # This and the next are the model's own where they are empty.
    protocols: Sequence[str] = ()

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that are sent to it, each with the setting that names it."""
        tables = {"headers": self.headers, "query": self.query}
        named = {name: key for key, table in tables.items() for name in VARIABLE.findall(" ".join(table.values()))}
        return named | ({self.api_key_env: "api_key_env"} if self.api_key_env else {})

    @cached_property
    def account(self) -> str:
        """The same for endpoints that see the same stored responses and files, whichever model they serve."""
        return sha256(repr((self.base_url.rstrip("/"), sorted(self.variables))).encode()).hexdigest()[:16]

    def name_under(self, model_id: int | None) -> str:
        """What processes call this endpoint of a model. It stays when its limit or its protocols change."""
        apart = repr((self.upstream_model, sorted(self.headers.items()), sorted(self.query.items())))
        return f"{model_id}:{self.account}:{sha256(apart.encode()).hexdigest()[:8]}"
