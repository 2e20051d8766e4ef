from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("routing", "0015_move_endpoints")]

    operations = [
        migrations.RemoveField(
            model_name="historicallanguagemodel",
            name="api_key_env",
        ),
        migrations.RemoveField(
            model_name="historicallanguagemodel",
            name="base_url",
        ),
        migrations.RemoveField(
            model_name="historicallanguagemodel",
            name="max_concurrency",
        ),
        migrations.RemoveField(
            model_name="languagemodel",
            name="api_key_env",
        ),
        migrations.RemoveField(
            model_name="languagemodel",
            name="base_url",
        ),
        migrations.RemoveField(
            model_name="languagemodel",
            name="max_concurrency",
        ),
    ]
