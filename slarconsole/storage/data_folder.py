"""The folder that holds the embedded store and the generated secret."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_dir


def data_folder() -> Path:
    return Path(os.environ.get("SLAR_DATA_DIR") or user_data_dir("slarconsole")).expanduser().resolve()


def private_file(path: Path) -> Path:
    """Create `path` for its owner alone: the folder around it may be one that others can read."""
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    return path


def generated_secret(folder: Path) -> str:
    path = folder / "secret-key"
    if not path.exists():
        # Processes start together: a link appears whole, and only the first one wins.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            path.hardlink_to(draft.name)
    return path.read_text()
