import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("feedback", "0006_trials"),
        ("routing", "0007_no_trials_unasked"),
    ]

    operations = [
        migrations.AddField(
            model_name="example",
            name="model_labelled",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="PromptUpload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file_name", models.CharField(max_length=255)),
                ("prompts", models.TextField(blank=True)),
                ("created_at", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("ready", "Ready"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("done", "Done"),
                        ],
                        default="ready",
                        max_length=10,
                    ),
                ),
                ("leased_until", models.DateTimeField(null=True)),
                ("turn", models.IntegerField(default=0)),
                ("max_tokens", models.IntegerField(default=0)),
                ("cap_usd", models.FloatField(default=0)),
                ("spent_usd", models.FloatField(default=0)),
                ("replies", models.IntegerField(default=0)),
                ("replies_done", models.IntegerField(default=0)),
                ("notes", models.TextField(blank=True)),
                (
                    "task",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PaidReply",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model_revision", models.IntegerField()),
                ("prompt_digest", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField()),
                ("text", models.TextField(null=True)),
                ("cut_at", models.IntegerField(null=True)),
                ("input_tokens", models.FloatField()),
                ("output_tokens", models.FloatField()),
                ("cached_tokens", models.FloatField()),
                ("cache_write_tokens", models.FloatField()),
                ("satisfied", models.BooleanField(null=True)),
                ("judge_digest", models.CharField(blank=True, max_length=64)),
                (
                    "model",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["task", "created_at"], name="paid_reply_time")],
                "constraints": [
                    models.UniqueConstraint(fields=("task", "prompt_digest", "model"), name="one_paid_reply")
                ],
            },
        ),
    ]
