"""The product's settings, on a throwaway store. With DATABASE_URL set, Django makes a test database on that server."""

import atexit
import os
import shutil
import tempfile

os.environ["SLAR_DATA_DIR"] = tempfile.mkdtemp(prefix="slarconsole-tests-")
atexit.register(shutil.rmtree, os.environ["SLAR_DATA_DIR"], ignore_errors=True)

from slarconsole.settings import *  # noqa: E402, F403
from slarconsole.settings import DATA_DIR, DATABASE_URL, DATABASES  # noqa: E402

if not DATABASE_URL:
    # Threads and child processes share it, which a database in memory would not allow.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
