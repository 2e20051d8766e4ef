"""The `slarconsole` command. Imports wait until a command needs them: replay runs without Django."""

import gc
import os
import sys
from importlib import import_module
from importlib.metadata import version

lazy import django
lazy from django.core.exceptions import ImproperlyConfigured
lazy from django.core.management import execute_from_command_line, get_commands
lazy from django.db import OperationalError

lazy from slarconsole.storage.migrate import migrate_if_needed

USAGE = """\
usage: slarconsole COMMAND [options]

  demo             Try it out on simulated traffic, in a throwaway store
  serve            Run the web server, a Celery worker and beat
  createsuperuser  Create an operator who can log in
  apply FILE       Create or update models and tasks from a TOML file
  export           Print models and tasks in that format
  key NAME         Create an API key and print it
  import FILE      Start a task from evaluation results
  evaluate FILE    Make such results from prompts, with the task's pool and judge
  replay TRACE     Measure routing on recorded answers, offline
  backup FILE      Write the whole store to one file
  restore FILE     Fill an empty store from a backup
  rebuild [TASK]   Make rollups and predictors again from the log

  web, worker, beat   Run one part of the service alone

`slarconsole COMMAND --help` describes one; `slarconsole help` also lists Django's.
"""
# These choose their own store, or need none.
STANDALONE = {"replay": "routing.replay.command", "demo": "slarconsole.demo.command"}
WITHOUT_MIGRATING = {
    "help",
    "backup",
    "check",
    "check_jobs",
    "makemigrations",
    "migrate",
    "showmigrations",
    "sqlmigrate",
    "web",
    "worker",
    "beat",
}
OBJECTS_PER_COLLECTION = 20_000  # With Python's default, a sixth of a migration's time goes to collecting garbage.


def main() -> None:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # The matrices are small: more threads would only spin beside the server.
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        sys.stdout.write(USAGE)
    elif command == "--version":
        print(version("slarconsole"))
    elif command in STANDALONE:
        sys.exit(import_module(STANDALONE[command]).main(arguments))
    else:
        run_django(command, arguments)


def run_django(command: str, arguments: list[str]) -> None:
    if command == "backup":
        os.environ["SLAR_ONLY_READS"] = "1"
    try:
        django.setup()
        if command in get_commands().keys() - WITHOUT_MIGRATING and not {"-h", "--help"} & set(arguments):
            migrate_if_needed()
        execute_from_command_line(["slarconsole", command, *arguments])
    except OperationalError as error:
        sys.exit(f"slarconsole: the database cannot be used: {error}")
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"slarconsole: {error}")
