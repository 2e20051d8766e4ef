from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("routing", "0004_upgrade_the_log")]

    operations = [
        migrations.RemoveField("prompttext", "text"),
        migrations.AlterField("prompttext", "stored_messages", models.JSONField()),
    ]
