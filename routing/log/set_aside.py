"""The files that hold what a spool could not read or store. Erasure reaches them too."""

import logging
import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import UUID

import orjson
from django.db.models import Count, Max

from routing import clock
from routing.ids import parse_id
from routing.log.bulk import among
from routing.log.erasure import asked_to_erase
from routing.models import Decision, Erasure, SetAside

logger = logging.getLogger(__name__)

WITHOUT_TEXT = ("routing.outcome", "routing.unlogged", "feedback.feedback")
WHOSE = ("task", "created_at", "conversation", "user")


class SetAsideFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checked: object = None

    def add(self, content: bytes, error: Exception, *, spooled_at: float, suffix: str = ".json") -> SetAside:
        """Named by its content, since two processes can drain the same record."""
        name = UUID(bytes=sha256(content).digest()[:16])
        path = self._folder / f"{name.hex}{suffix}"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.draft")
        draft.write_bytes(content)
        os.utime(draft, (spooled_at, spooled_at))  # Erasures since then apply to it.
        draft.rename(path)
        # Only the kind of error: its text may quote a user's.
        logger.error("A spooled record could not be stored (%s), and is kept in %s", type(error).__name__, self._folder)
        return SetAside(id=name, at=clock.now(), machine=socket.gethostname(), folder=str(self._folder))

    def apply_erasures(self) -> None:
        """Removes erased users' text and word counts. A file whose user cannot be told goes with any erasure."""
        if not self._folder.exists():
            return
        erasures = Erasure.objects.aggregate(count=Count("pk"), last=Max("at"))
        if (state := (erasures, self._folder.stat().st_mtime_ns)) == self._checked or not erasures["count"]:
            return
        records = {path: _read(path) for suffix in ("json", "sqlite3") for path in self._folder.glob(f"*.{suffix}")}
        ids = {path: parse_id(str(record.get("pk"))) for path, record in records.items()}
        decisions = {ids[path]: found for path, record in records.items() if (found := _decision_in(record))}
        decisions |= {each.pk: each for each in Decision.objects.filter(pk__in=among(filter(None, ids.values())))}
        erased = {decision.pk for decision in asked_to_erase(list(decisions.values()))}
        for path, record in records.items():
            with suppress(FileNotFoundError):  # Another process has just done the same.
                spooled_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
                reached = ids[path] in erased if ids[path] in decisions else erasures["last"] >= spooled_at
                if reached and record.get("model") not in WITHOUT_TEXT:
                    path.unlink()
        self._checked = state


def _read(path: Path) -> dict[str, Any]:
    with suppress(ValueError, FileNotFoundError):
        if path.suffix == ".json" and isinstance(record := orjson.loads(path.read_bytes()), dict):
            return record
    return {}


def _decision_in(record: dict[str, Any]) -> Decision | None:
    """Enough of it to tell whose it is, though some other field is bad."""
    with suppress(KeyError, TypeError, ValueError):
        if record["model"] == "routing.decision":
            task_id, at, conversation, user = (record["fields"][name] for name in WHOSE)
            created_at = datetime.fromisoformat(at).astimezone(UTC)
            return Decision(
                id=UUID(str(record["pk"])), task_id=task_id, created_at=created_at, conversation=conversation, user=user
            )
    return None
