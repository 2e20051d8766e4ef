import django.core.validators
import django.db.models.deletion
import simple_history.models
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("prefix", models.CharField(editable=False, max_length=12, verbose_name="starts with")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("scopes", models.JSONField(default=list)),
                (
                    "requests_per_minute",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Empty: no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "monthly_cap_usd",
                    models.FloatField(
                        blank=True,
                        help_text="USD per UTC calendar month. Empty: no cap.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="monthly spend cap",
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "verbose_name": "API key",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Unsettled",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField(db_index=True)),
                ("decisions", models.JSONField()),
                ("references", models.JSONField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="HistoricalApiKey",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("prefix", models.CharField(editable=False, max_length=12, verbose_name="starts with")),
                ("scopes", models.JSONField(default=list)),
                (
                    "requests_per_minute",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Empty: no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "monthly_cap_usd",
                    models.FloatField(
                        blank=True,
                        help_text="USD per UTC calendar month. Empty: no cap.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="monthly spend cap",
                    ),
                ),
                ("created_at", models.DateTimeField(blank=True, editable=False)),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
                ("history_id", models.AutoField(primary_key=True, serialize=False)),
                ("history_date", models.DateTimeField(db_index=True)),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "historical API key",
                "verbose_name_plural": "historical API keys",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalLanguageModel",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("name", models.CharField(db_index=True, max_length=200)),
                (
                    "input_usd_per_mtok",
                    models.FloatField(
                        help_text="USD per million tokens. 0 is a valid price.",
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="input price",
                    ),
                ),
                (
                    "output_usd_per_mtok",
                    models.FloatField(
                        help_text="USD per million tokens.",
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="output price",
                    ),
                ),
                (
                    "cached_input_usd_per_mtok",
                    models.FloatField(
                        blank=True,
                        help_text="USD per million tokens read from the prompt cache. Empty: the input price.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cached input price",
                    ),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Longer requests never go to this model. Empty: no limit.",
                        null=True,
                        verbose_name="context size",
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="An OpenAI-compatible endpoint. Only the gateway calls it.",
                        max_length=500,
                        verbose_name="base URL",
                    ),
                ),
                (
                    "upstream_model",
                    models.CharField(
                        blank=True,
                        help_text="The name that the endpoint knows. Empty: the model's name.",
                        max_length=200,
                    ),
                ),
                (
                    "api_key_env",
                    models.CharField(
                        blank=True,
                        help_text="The environment variable that holds the endpoint's key. The key itself is never stored.",
                        max_length=100,
                        verbose_name="API key variable",
                    ),
                ),
                ("supports_tools", models.BooleanField(default=True)),
                ("supports_images", models.BooleanField(default=True)),
                ("supports_structured_output", models.BooleanField(default=True)),
                (
                    "max_concurrency",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Open gateway calls. Empty: no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "timeout_s",
                    models.FloatField(
                        default=120,
                        help_text="Seconds of silence from the endpoint before the gateway gives up on it.",
                        validators=[django.core.validators.MinValueValidator(0.01)],
                        verbose_name="timeout",
                    ),
                ),
                (
                    "enabled",
                    models.BooleanField(
                        default=True, help_text="Switch off to stop all traffic to this model at once."
                    ),
                ),
                (
                    "retired",
                    models.BooleanField(
                        default=False, help_text="A retired model gets no traffic and keeps its history."
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=1, editable=False)),
                ("history_id", models.AutoField(primary_key=True, serialize=False)),
                ("history_date", models.DateTimeField(db_index=True)),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "historical model",
                "verbose_name_plural": "historical models",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="KeySpend",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "key", "month", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("month", models.DateField()),
                ("cost_usd", models.FloatField()),
                (
                    "key",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.apikey",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LanguageModel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
                (
                    "input_usd_per_mtok",
                    models.FloatField(
                        help_text="USD per million tokens. 0 is a valid price.",
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="input price",
                    ),
                ),
                (
                    "output_usd_per_mtok",
                    models.FloatField(
                        help_text="USD per million tokens.",
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="output price",
                    ),
                ),
                (
                    "cached_input_usd_per_mtok",
                    models.FloatField(
                        blank=True,
                        help_text="USD per million tokens read from the prompt cache. Empty: the input price.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cached input price",
                    ),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Longer requests never go to this model. Empty: no limit.",
                        null=True,
                        verbose_name="context size",
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="An OpenAI-compatible endpoint. Only the gateway calls it.",
                        max_length=500,
                        verbose_name="base URL",
                    ),
                ),
                (
                    "upstream_model",
                    models.CharField(
                        blank=True,
                        help_text="The name that the endpoint knows. Empty: the model's name.",
                        max_length=200,
                    ),
                ),
                (
                    "api_key_env",
                    models.CharField(
                        blank=True,
                        help_text="The environment variable that holds the endpoint's key. The key itself is never stored.",
                        max_length=100,
                        verbose_name="API key variable",
                    ),
                ),
                ("supports_tools", models.BooleanField(default=True)),
                ("supports_images", models.BooleanField(default=True)),
                ("supports_structured_output", models.BooleanField(default=True)),
                (
                    "max_concurrency",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Open gateway calls. Empty: no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "timeout_s",
                    models.FloatField(
                        default=120,
                        help_text="Seconds of silence from the endpoint before the gateway gives up on it.",
                        validators=[django.core.validators.MinValueValidator(0.01)],
                        verbose_name="timeout",
                    ),
                ),
                (
                    "enabled",
                    models.BooleanField(
                        default=True, help_text="Switch off to stop all traffic to this model at once."
                    ),
                ),
                (
                    "retired",
                    models.BooleanField(
                        default=False, help_text="A retired model gets no traffic and keeps its history."
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=1, editable=False)),
            ],
            options={
                "verbose_name": "model",
                "ordering": ["name"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("input_usd_per_mtok__gte", 0), ("output_usd_per_mtok__gte", 0)),
                        name="prices_not_negative",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="HistoricalTask",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("slug", models.SlugField(help_text="The name that applications send.", max_length=100)),
                (
                    "target",
                    models.FloatField(
                        help_text="The share of answers that must satisfy their user.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "rollout",
                    models.FloatField(
                        default=1.0,
                        help_text="The share of conversations that the router decides. The rest is a control group on the safe model.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "audit_rate",
                    models.FloatField(
                        default=0.05,
                        help_text="The largest share of decisions drawn for audit in the long run.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "ratings_are_random",
                    models.BooleanField(
                        default=False,
                        help_text="Only if happy and unhappy users are equally likely to rate: thumbs count as audits.",
                    ),
                ),
                (
                    "feedback_wait_s",
                    models.FloatField(
                        default=900,
                        help_text="Seconds until silence counts as evidence. Later feedback still counts.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="feedback wait",
                    ),
                ),
                (
                    "window_days",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="In days.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(366),
                        ],
                        verbose_name="SLA window",
                    ),
                ),
                (
                    "store_text",
                    models.CharField(
                        choices=[("audited", "Audited decisions only"), ("all", "All decisions"), ("none", "None")],
                        default="audited",
                        help_text="Whose prompt and response to keep.",
                        max_length=10,
                    ),
                ),
                (
                    "text_days",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="In days.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3660),
                        ],
                        verbose_name="keep text for",
                    ),
                ),
                (
                    "monthly_budget_usd",
                    models.FloatField(
                        blank=True,
                        help_text="USD. Raises an alert when spend is heading past it; never stops traffic.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="monthly budget",
                    ),
                ),
                (
                    "judge_rubric",
                    models.TextField(blank=True, help_text="What a satisfying answer looks like.", max_length=10000),
                ),
                (
                    "judge_daily_cap_usd",
                    models.FloatField(
                        default=5.0,
                        help_text="USD per UTC day.",
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="judge's daily cap",
                    ),
                ),
                ("judge_revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "retired",
                    models.BooleanField(
                        default=False, help_text="A retired task takes no requests and keeps its history."
                    ),
                ),
                ("history_id", models.AutoField(primary_key=True, serialize=False)),
                ("history_date", models.DateTimeField(db_index=True)),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "judge_model",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        help_text="Gives verdicts on the audits.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "pinned_model",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        help_text="Sends all traffic to one model.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "safe_model",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        help_text="The model in use today. It serves the control group, and all traffic while there is no evidence.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
            ],
            options={
                "verbose_name": "historical task",
                "verbose_name_plural": "historical tasks",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(help_text="The name that applications send.", max_length=100, unique=True)),
                (
                    "target",
                    models.FloatField(
                        help_text="The share of answers that must satisfy their user.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "rollout",
                    models.FloatField(
                        default=1.0,
                        help_text="The share of conversations that the router decides. The rest is a control group on the safe model.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "audit_rate",
                    models.FloatField(
                        default=0.05,
                        help_text="The largest share of decisions drawn for audit in the long run.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "ratings_are_random",
                    models.BooleanField(
                        default=False,
                        help_text="Only if happy and unhappy users are equally likely to rate: thumbs count as audits.",
                    ),
                ),
                (
                    "feedback_wait_s",
                    models.FloatField(
                        default=900,
                        help_text="Seconds until silence counts as evidence. Later feedback still counts.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="feedback wait",
                    ),
                ),
                (
                    "window_days",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="In days.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(366),
                        ],
                        verbose_name="SLA window",
                    ),
                ),
                (
                    "store_text",
                    models.CharField(
                        choices=[("audited", "Audited decisions only"), ("all", "All decisions"), ("none", "None")],
                        default="audited",
                        help_text="Whose prompt and response to keep.",
                        max_length=10,
                    ),
                ),
                (
                    "text_days",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="In days.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3660),
                        ],
                        verbose_name="keep text for",
                    ),
                ),
                (
                    "monthly_budget_usd",
                    models.FloatField(
                        blank=True,
                        help_text="USD. Raises an alert when spend is heading past it; never stops traffic.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="monthly budget",
                    ),
                ),
                (
                    "judge_rubric",
                    models.TextField(blank=True, help_text="What a satisfying answer looks like.", max_length=10000),
                ),
                (
                    "judge_daily_cap_usd",
                    models.FloatField(
                        default=5.0,
                        help_text="USD per UTC day.",
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="judge's daily cap",
                    ),
                ),
                ("judge_revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "retired",
                    models.BooleanField(
                        default=False, help_text="A retired task takes no requests and keeps its history."
                    ),
                ),
                (
                    "judge_model",
                    models.ForeignKey(
                        blank=True,
                        help_text="Gives verdicts on the audits.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "models",
                    models.ManyToManyField(related_name="tasks", to="routing.languagemodel", verbose_name="pool"),
                ),
                (
                    "pinned_model",
                    models.ForeignKey(
                        blank=True,
                        help_text="Sends all traffic to one model.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "safe_model",
                    models.ForeignKey(
                        help_text="The model in use today. It serves the control group, and all traffic while there is no evidence.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
            ],
            options={
                "ordering": ["slug"],
            },
        ),
        migrations.CreateModel(
            name="Predictor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField()),
                ("arrays", models.BinaryField(null=True)),
                ("labels", models.PositiveIntegerField()),
                ("log_loss", models.FloatField(null=True)),
                ("accuracy", models.FloatField(null=True)),
                ("calibration_error", models.FloatField(null=True)),
                ("complaint_rate", models.FloatField()),
                ("praise_rate", models.FloatField()),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="predictors", to="routing.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HistoricalTask_models",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("m2m_history_id", models.AutoField(primary_key=True, serialize=False)),
                (
                    "history",
                    models.ForeignKey(
                        db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, to="routing.historicaltask"
                    ),
                ),
                (
                    "languagemodel",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_tablespace="",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_tablespace="",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "HistoricalTask_models",
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalApiKey_tasks",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("m2m_history_id", models.AutoField(primary_key=True, serialize=False)),
                (
                    "apikey",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_tablespace="",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.apikey",
                    ),
                ),
                (
                    "history",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="routing.historicalapikey",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_tablespace="",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "HistoricalApiKey_tasks",
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("reference", models.CharField(max_length=256, null=True)),
                ("conversation", models.CharField(max_length=256, null=True)),
                ("user", models.CharField(max_length=256, null=True)),
                ("regenerates", models.UUIDField(null=True)),
                ("allow", models.JSONField(null=True)),
                ("input_tokens", models.IntegerField()),
                ("word_counts", models.BinaryField()),
                ("erased", models.BooleanField(default=False)),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("best_value", "Best Value"),
                            ("explored", "Explored"),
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
                ("routed", models.BooleanField()),
                ("probability", models.FloatField()),
                ("audit", models.BooleanField()),
                ("audit_probability", models.FloatField()),
                ("packed_candidates", models.BinaryField()),
                ("difficulty", models.FloatField()),
                ("safe_cost_usd", models.FloatField()),
                ("target", models.FloatField()),
                ("ratings_are_random", models.BooleanField()),
                ("judge_revision", models.IntegerField()),
                ("silent_at", models.DateTimeField()),
                ("backlog", models.FloatField()),
                ("price", models.FloatField()),
                ("complaint_rate", models.FloatField()),
                ("praise_rate", models.FloatField()),
                ("snapshot_version", models.BigIntegerField()),
                (
                    "key",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.apikey",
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
                    "proposed_model",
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
                        related_name="decisions",
                        to="routing.task",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="apikey",
            name="tasks",
            field=models.ManyToManyField(
                blank=True, help_text="None chosen: every task.", related_name="keys", to="routing.task"
            ),
        ),
        migrations.CreateModel(
            name="Unlogged",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("requests", models.PositiveBigIntegerField()),
                (
                    "task",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="routing.task"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Outcome",
            fields=[
                (
                    "decision",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="outcome",
                        serialize=False,
                        to="routing.decision",
                    ),
                ),
                ("reported_at", models.DateTimeField()),
                ("failed", models.BooleanField(default=False)),
                ("abandoned", models.BooleanField(default=False)),
                ("failed_models", models.JSONField(null=True)),
                ("input_tokens", models.IntegerField()),
                ("output_tokens", models.IntegerField()),
                ("cached_tokens", models.IntegerField(default=0)),
                ("usage_estimated", models.BooleanField(default=False)),
                ("cost_usd", models.FloatField(null=True)),
                ("latency_ms", models.FloatField(null=True)),
                ("first_token_ms", models.FloatField(null=True)),
                (
                    "model",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="PromptText",
            fields=[
                ("created_at", models.DateTimeField()),
                ("text", models.TextField()),
                (
                    "decision",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="prompt_text",
                        serialize=False,
                        to="routing.decision",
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ResponseText",
            fields=[
                ("created_at", models.DateTimeField()),
                ("text", models.TextField()),
                (
                    "decision",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="response_text",
                        serialize=False,
                        to="routing.decision",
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="snapshot",
                        serialize=False,
                        to="routing.task",
                    ),
                ),
                ("version", models.BigIntegerField()),
                ("published_at", models.DateTimeField()),
                ("steering", models.JSONField()),
                ("basis", models.CharField(max_length=64)),
                (
                    "predictor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="routing.predictor"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(("target__gt", 0), ("target__lt", 1)),
                name="target_is_a_share",
                violation_error_message="A target lies above 0% and below 100%.",
            ),
        ),
        migrations.AddConstraint(
            model_name="predictor",
            constraint=models.UniqueConstraint(fields=("task", "version"), name="one_predictor_per_version"),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("reference__isnull", False)), fields=["reference"], name="decision_reference"
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("conversation__isnull", False)),
                fields=["conversation"],
                name="decision_conversation",
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(condition=models.Q(("user__isnull", False)), fields=["user"], name="decision_user"),
        ),
        migrations.AddIndex(
            model_name="prompttext",
            index=models.Index(fields=["task", "created_at"], name="prompttext_age"),
        ),
        migrations.AddIndex(
            model_name="responsetext",
            index=models.Index(fields=["task", "created_at"], name="responsetext_age"),
        ),
    ]
