from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from feedback.examples.files import MAX_FILE_MB
from feedback.examples.importing import MAX_PROMPTS, forget_examples, import_file
from feedback.examples.terminal import learn_and_describe, task_named
from routing.config.input_files import InputError


class Command(BaseCommand):
    help = "Store a file's scored replies as a task's examples, and show what each target would cost."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "file",
            metavar="FILE",
            nargs="?",
            help=f"results in any format that replay reads, up to {MAX_FILE_MB} MB and {MAX_PROMPTS:,} prompts",
        )
        parser.add_argument("--task", metavar="SLUG", required=True)
        parser.add_argument("--forget", action="store_true", help="in place of a file: delete the task's examples")

    def handle(self, *args: Any, file: str | None, forget: bool, **options: Any) -> None:
        task = task_named(options["task"])
        if forget == bool(file):
            raise CommandError("Give either a FILE or --forget.")
        if not file:
            self.stdout.write(f"Deleted {forget_examples(task):,} examples.")
            return
        try:
            imported = import_file(task, file)
        except InputError as error:
            raise CommandError(f"Nothing was stored.\n{error}") from error
        self.stdout.write("\n".join(imported.notes))
        self.stdout.write(learn_and_describe(task))
