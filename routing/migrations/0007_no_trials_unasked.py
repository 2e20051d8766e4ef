from typing import Any

from django.db import migrations


def switch_off(apps: Any, schema_editor: Any) -> None:
    """Trials cost money and send requests to more models, so a task that was stored without them keeps them off."""
    for name in ("Task", "HistoricalTask"):
        apps.get_model("routing", name).objects.using(schema_editor.connection.alias).update(trials=False)


class Migration(migrations.Migration):
    dependencies = [("routing", "0006_trials")]
    operations = [migrations.RunPython(switch_off, migrations.RunPython.noop)]
