import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("feedback", "0005_upgrade_settlements"),
        ("routing", "0006_trials"),
    ]

    operations = [
        migrations.AddField(
            model_name="settlement",
            name="trial_cost_usd",
            field=models.FloatField(default=0),
        ),
        migrations.CreateModel(
            name="Example",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model_revision", models.IntegerField()),
                ("prompt_digest", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField()),
                ("ordinal", models.BigIntegerField()),
                ("score", models.FloatField()),
                ("word_counts", models.BinaryField()),
                ("word_format", models.SmallIntegerField()),
                ("repeated", models.FloatField(default=0)),
                ("input_tokens", models.FloatField()),
                ("billed_tokens", models.FloatField(null=True)),
                ("cached_tokens", models.FloatField(default=0)),
                ("cache_write_tokens", models.FloatField(default=0)),
                ("output_tokens", models.FloatField()),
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
                "constraints": [
                    models.UniqueConstraint(fields=("task", "prompt_digest", "model"), name="one_example_of_a_model")
                ],
            },
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model_revision", models.IntegerField()),
                ("judge_revision", models.IntegerField()),
                ("called_at", models.DateTimeField()),
                ("cost_usd", models.FloatField()),
                ("done", models.BooleanField(default=False)),
                ("satisfied", models.BooleanField(null=True)),
                ("input_tokens", models.IntegerField(null=True)),
                ("output_tokens", models.IntegerField(null=True)),
                (
                    "decision",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="trials",
                        to="routing.decision",
                    ),
                ),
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
                "indexes": [models.Index(fields=["task", "called_at"], name="trial_time")],
                "constraints": [models.UniqueConstraint(fields=("decision", "model"), name="one_trial_of_a_model")],
            },
        ),
    ]
