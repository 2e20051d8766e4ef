from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("feedback", "0001_initial")]

    operations = [
        migrations.RemoveIndex("settlement", "settlement_voices"),
        migrations.RenameField("settlement", "voice", "rater"),
        migrations.AddField(
            "settlement", "usage_columns", models.SmallIntegerField(default=36), preserve_default=False
        ),
        migrations.AddField(
            "settlement", "evidence_columns", models.SmallIntegerField(default=36), preserve_default=False
        ),
        migrations.AddIndex(
            "settlement",
            models.Index(
                fields=["task", "rater", "created_at"],
                condition=models.Q(rater__isnull=False, rating__isnull=False, capped=False),
                name="settlement_raters",
            ),
        ),
    ]
