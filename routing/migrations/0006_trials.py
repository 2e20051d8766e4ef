import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("routing", "0005_drop_prompt_text"),
    ]

    operations = [
        migrations.CreateModel(
            name="TrialRequest",
            fields=[
                ("created_at", models.DateTimeField()),
                (
                    "decision",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="trial_request",
                        serialize=False,
                        to="routing.decision",
                    ),
                ),
                ("body", models.BinaryField()),
                ("model_ids", models.JSONField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="decision",
            name="target_error",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="historicaltask",
            name="answer_pattern",
            field=models.CharField(
                blank=True,
                help_text="A regular expression that finds a reply's final answer. Replies with the same one share a verdict.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="historicaltask",
            name="max_drop",
            field=models.FloatField(
                blank=True,
                help_text="How many points satisfaction may be under the safe model's. Give this or a target.",
                null=True,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(0.5)],
                verbose_name="largest drop",
            ),
        ),
        migrations.AddField(
            model_name="historicaltask",
            name="trials",
            field=models.BooleanField(
                blank=True,
                help_text="Other models also answer some audited gateway requests, for the judge alone. Unless you choose, they are on while the rollout is above 0.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="answer_pattern",
            field=models.CharField(
                blank=True,
                help_text="A regular expression that finds a reply's final answer. Replies with the same one share a verdict.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="max_drop",
            field=models.FloatField(
                blank=True,
                help_text="How many points satisfaction may be under the safe model's. Give this or a target.",
                null=True,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(0.5)],
                verbose_name="largest drop",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="trials",
            field=models.BooleanField(
                blank=True,
                help_text="Other models also answer some audited gateway requests, for the judge alone. Unless you choose, they are on while the rollout is above 0.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="reason",
            field=models.CharField(
                choices=[
                    ("best_value", "Best Value"),
                    ("explored", "Explored"),
                    ("unproven", "Unproven"),
                    ("unverified", "Unverified"),
                    ("tool_loop", "Tool Loop"),
                    ("regenerated", "Regenerated"),
                    ("pinned", "Pinned"),
                    ("control", "Control"),
                    ("learner_fault", "Learner Fault"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="historicaltask",
            name="judge_daily_cap_usd",
            field=models.FloatField(
                default=5.0,
                help_text="USD per UTC day, trials included.",
                validators=[django.core.validators.MinValueValidator(0)],
                verbose_name="judge's daily cap",
            ),
        ),
        migrations.AlterField(
            model_name="historicaltask",
            name="target",
            field=models.FloatField(
                blank=True,
                help_text="The share of answers that must satisfy their user.",
                null=True,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(1)],
            ),
        ),
        migrations.AlterField(
            model_name="task",
            name="judge_daily_cap_usd",
            field=models.FloatField(
                default=5.0,
                help_text="USD per UTC day, trials included.",
                validators=[django.core.validators.MinValueValidator(0)],
                verbose_name="judge's daily cap",
            ),
        ),
        migrations.AlterField(
            model_name="task",
            name="target",
            field=models.FloatField(
                blank=True,
                help_text="The share of answers that must satisfy their user.",
                null=True,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(1)],
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("max_drop__isnull", False), ("target", None)),
                    models.Q(("max_drop", None), ("target__isnull", False)),
                    _connector="OR",
                ),
                name="target_or_drop",
                violation_error_message="Give either a target or a largest drop, and not both.",
            ),
        ),
        migrations.AddField(
            model_name="trialrequest",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="routing.task",
            ),
        ),
        migrations.AddIndex(
            model_name="trialrequest",
            index=models.Index(fields=["task", "created_at"], name="trialrequest_age"),
        ),
    ]
