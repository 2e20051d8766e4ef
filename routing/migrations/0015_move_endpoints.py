from typing import Any

from django.db import migrations

KEYS = ("base_url", "api_key_env", "max_concurrency")


def move_endpoints(apps: Any, schema_editor: Any) -> None:
    for name in ("LanguageModel", "HistoricalLanguageModel"):
        rows = apps.get_model("routing", name).objects.using(schema_editor.connection.alias)
        for row in rows.all():
            if endpoint := {key: value for key in KEYS if (value := getattr(row, key))}:
                rows.filter(pk=row.pk).update(endpoints=[endpoint])


class Migration(migrations.Migration):
    dependencies = [("routing", "0014_endpoints")]

    operations = [migrations.RunPython(move_endpoints)]
