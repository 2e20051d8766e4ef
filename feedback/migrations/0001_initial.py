import django.db.models.deletion
import django.db.models.functions.comparison
import simple_history.models
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("routing", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("turn", models.BigIntegerField(default=0)),
                ("leased_until", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("succeeded_at", models.DateTimeField(null=True)),
                ("duration_s", models.FloatField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="progress",
                        serialize=False,
                        to="routing.task",
                    ),
                ),
                ("counted", models.BigIntegerField(default=0)),
                ("routed", models.BigIntegerField(default=0)),
                ("waited_up_to", models.BigIntegerField(default=-1)),
                ("revision", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("divergence", "Divergence"),
                            ("breached", "SLA breached"),
                            ("backlog_growing", "Backlog growing"),
                            ("unreachable", "Target unreachable"),
                            ("feedback_dried_up", "Feedback dried up"),
                            ("audits_dried_up", "Audits dried up"),
                            ("calls_failing", "Calls failing"),
                            ("over_budget", "Heading past the budget"),
                            ("learning_stalled", "Learning stalled"),
                            ("learner_fault", "Learner fault"),
                            ("unlogged", "Requests unlogged"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "severity",
                    models.CharField(choices=[("warning", "Warning"), ("critical", "Critical")], max_length=10),
                ),
                ("title", models.TextField()),
                ("text", models.TextField()),
                ("opened_at", models.DateTimeField(db_index=True)),
                ("clear_since", models.DateTimeField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("announced_at", models.DateTimeField(null=True)),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("acknowledged_by", models.CharField(blank=True, max_length=150)),
                ("silenced_until", models.DateTimeField(null=True)),
                ("silenced_by", models.CharField(blank=True, max_length=150)),
                (
                    "model",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.languagemodel",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="alerts", to="routing.task"
                    ),
                ),
            ],
            options={
                "ordering": ["-opened_at", "-pk"],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
                ("sealed_url", models.TextField(editable=False)),
                ("service", models.CharField(editable=False, max_length=100)),
                ("url_set_at", models.DateTimeField(editable=False, verbose_name="URL entered")),
                (
                    "severity",
                    models.CharField(
                        choices=[("warning", "Warnings and critical alerts"), ("critical", "Critical alerts only")],
                        default="warning",
                        max_length=10,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "tasks",
                    models.ManyToManyField(
                        blank=True,
                        help_text="None chosen: every task. Alerts about the whole installation go to every channel.",
                        related_name="channels",
                        to="routing.task",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("destination", models.CharField(db_index=True, max_length=40)),
                ("destination_name", models.CharField(max_length=200, verbose_name="channel")),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("opened", "Opened"),
                            ("reminder", "Reminder"),
                            ("resolved", "Resolved"),
                            ("test", "Test"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "severity",
                    models.CharField(
                        blank=True, choices=[("warning", "Warning"), ("critical", "Critical")], max_length=10
                    ),
                ),
                ("title", models.TextField()),
                ("body", models.TextField()),
                ("created_at", models.DateTimeField(verbose_name="queued")),
                ("due_at", models.DateTimeField(db_index=True, null=True, verbose_name="next attempt")),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True, verbose_name="sent")),
                ("error", models.CharField(blank=True, max_length=300, verbose_name="last failure")),
                (
                    "alert",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="feedback.alert",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Exclusion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "user",
                    models.CharField(
                        blank=True, help_text="The id of a user, as the application sends it.", max_length=256
                    ),
                ),
                ("start", models.DateTimeField(blank=True, help_text="Decisions made from this time on.", null=True)),
                ("end", models.DateTimeField(blank=True, help_text="Decisions made before this time.", null=True)),
                ("reason", models.CharField(help_text="Shown in every report that it touches.", max_length=500)),
                ("lifted", models.BooleanField(default=False, help_text="Count these decisions again.")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("marked_at", models.DateTimeField(editable=False, null=True)),
                ("applied_at", models.DateTimeField(editable=False, null=True)),
                (
                    "key",
                    models.ForeignKey(
                        blank=True,
                        help_text="Also sets aside the feedback that this key sent on other keys' decisions.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.apikey",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty: every task.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Feedback",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("received_at", models.DateTimeField()),
                ("reference", models.CharField(max_length=256, null=True)),
                (
                    "source",
                    models.CharField(
                        choices=[("user", "User"), ("reviewer", "Reviewer"), ("judge", "Judge")], max_length=10
                    ),
                ),
                (
                    "signal",
                    models.CharField(
                        choices=[
                            ("thumbs_up", "Thumbs Up"),
                            ("thumbs_down", "Thumbs Down"),
                            ("regenerate", "Regenerate"),
                            ("ticket", "Ticket"),
                            ("withdrawn", "Withdrawn"),
                            ("audit", "Audit"),
                        ],
                        max_length=12,
                    ),
                ),
                ("satisfied", models.BooleanField(null=True)),
                ("cost_usd", models.FloatField(default=0)),
                ("score_id", models.CharField(max_length=256, null=True)),
                (
                    "decision",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="feedback",
                        to="routing.decision",
                    ),
                ),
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
                    "reviewer",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HistoricalChannel",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("name", models.CharField(db_index=True, max_length=200)),
                ("service", models.CharField(editable=False, max_length=100)),
                ("url_set_at", models.DateTimeField(editable=False, verbose_name="URL entered")),
                (
                    "severity",
                    models.CharField(
                        choices=[("warning", "Warnings and critical alerts"), ("critical", "Critical alerts only")],
                        default="warning",
                        max_length=10,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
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
                "verbose_name": "historical channel",
                "verbose_name_plural": "historical channels",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalChannel_tasks",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                ("m2m_history_id", models.AutoField(primary_key=True, serialize=False)),
                (
                    "channel",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_tablespace="",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="feedback.channel",
                    ),
                ),
                (
                    "history",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="feedback.historicalchannel",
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
                "verbose_name": "HistoricalChannel_tasks",
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalExclusion",
            fields=[
                ("id", models.BigIntegerField(auto_created=True, blank=True, db_index=True, verbose_name="ID")),
                (
                    "user",
                    models.CharField(
                        blank=True, help_text="The id of a user, as the application sends it.", max_length=256
                    ),
                ),
                ("start", models.DateTimeField(blank=True, help_text="Decisions made from this time on.", null=True)),
                ("end", models.DateTimeField(blank=True, help_text="Decisions made before this time.", null=True)),
                ("reason", models.CharField(help_text="Shown in every report that it touches.", max_length=500)),
                ("lifted", models.BooleanField(default=False, help_text="Count these decisions again.")),
                ("created_at", models.DateTimeField(blank=True, editable=False)),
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
                    "key",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        help_text="Also sets aside the feedback that this key sent on other keys' decisions.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.apikey",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        help_text="Empty: every task.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="routing.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "historical exclusion",
                "verbose_name_plural": "historical exclusions",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="JudgeCall",
            fields=[
                (
                    "decision",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="judge_call",
                        serialize=False,
                        to="routing.decision",
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("lot", models.FloatField()),
                ("called_at", models.DateTimeField(null=True)),
                ("cost_usd", models.FloatField(default=0)),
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
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "task",
                        "cut",
                        "span",
                        "start",
                        "routed",
                        "slice",
                        "judge_revision",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("cut", models.SmallIntegerField(choices=[(0, "Model"), (1, "Difficulty"), (2, "Predicted")])),
                ("span", models.IntegerField()),
                ("start", models.BigIntegerField()),
                ("routed", models.BooleanField()),
                ("slice", models.IntegerField()),
                ("judge_revision", models.IntegerField()),
                ("usage", models.BinaryField()),
                ("evidence", models.BinaryField()),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="routing.task"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Settlement",
            fields=[
                (
                    "decision",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="settlement",
                        serialize=False,
                        to="routing.decision",
                    ),
                ),
                ("ordinal", models.BigIntegerField()),
                ("created_at", models.DateTimeField()),
                ("audit", models.BooleanField()),
                ("probe", models.BooleanField()),
                ("lot", models.IntegerField(default=0)),
                ("model_revision", models.IntegerField()),
                ("predicted", models.FloatField()),
                ("answered", models.BooleanField()),
                ("failed", models.BooleanField()),
                ("failed_models", models.JSONField(null=True)),
                ("input_tokens", models.IntegerField()),
                ("output_tokens", models.IntegerField(null=True)),
                ("cost_usd", models.FloatField()),
                ("cost_reported", models.BooleanField()),
                ("judge_cost_usd", models.FloatField()),
                ("latency_ms", models.FloatField(null=True)),
                ("first_token_ms", models.FloatField(null=True)),
                ("waited", models.BooleanField()),
                ("rating", models.BooleanField(null=True)),
                ("reviewer", models.BooleanField(null=True)),
                ("judge", models.BooleanField(null=True)),
                ("voice", models.CharField(max_length=256, null=True)),
                ("capped", models.BooleanField()),
                ("excluded", models.BooleanField()),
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
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                django.db.models.functions.comparison.Coalesce("task", 0, output_field=models.BigIntegerField()),
                django.db.models.functions.comparison.Coalesce("model", 0, output_field=models.BigIntegerField()),
                models.F("kind"),
                condition=models.Q(("resolved_at", None)),
                name="one_open_alert_per_kind",
            ),
        ),
        migrations.AddConstraint(
            model_name="exclusion",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("user", ""), _negated=True),
                    ("key__isnull", False),
                    models.Q(("end__isnull", False), ("start__isnull", False)),
                    _connector="OR",
                ),
                name="exclusion_is_bounded",
                violation_error_message="Name a user, a key, or a period with both its ends.",
            ),
        ),
        migrations.AddConstraint(
            model_name="exclusion",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lt", models.F("end"))),
                name="exclusion_ends_after_start",
                violation_error_message="The end must come after the start.",
            ),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(fields=["decision"], name="feedback_decision"),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(
                condition=models.Q(("reference__isnull", False)), fields=["reference"], name="feedback_reference"
            ),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(
                condition=models.Q(("score_id__isnull", False)), fields=["score_id"], name="feedback_score"
            ),
        ),
        migrations.AddIndex(
            model_name="judgecall",
            index=models.Index(condition=models.Q(("called_at", None)), fields=["task", "lot"], name="judge_queue"),
        ),
        migrations.AddIndex(
            model_name="judgecall",
            index=models.Index(fields=["task", "called_at"], name="judge_spend"),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(fields=["task", "ordinal"], name="settlement_order"),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(fields=["task", "created_at"], name="settlement_time"),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("probe", True)), fields=["task", "ordinal"], name="settlement_probes"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("capped", False), ("rating__isnull", False), ("voice__isnull", False)),
                fields=["task", "voice", "created_at"],
                name="settlement_voices",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("answered", True), ("audit", True), ("reviewer__isnull", True)),
                fields=["task", "lot", "created_at"],
                name="settlement_unreviewed",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(fields=["task", "model", "created_at"], name="settlement_model"),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("rating", False)), fields=["task", "created_at"], name="settlement_complaint"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("rating", False)),
                fields=["task", "model", "created_at"],
                name="settlement_complaint_model",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("rating", True)), fields=["task", "created_at"], name="settlement_praise"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("rating", True)),
                fields=["task", "model", "created_at"],
                name="settlement_praise_model",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("audit", True)), fields=["task", "created_at"], name="settlement_audited"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("audit", True)),
                fields=["task", "model", "created_at"],
                name="settlement_audited_model",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(
                    ("reviewer", False), models.Q(("judge", False), ("reviewer__isnull", True)), _connector="OR"
                ),
                fields=["task", "created_at"],
                name="settlement_rejected",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(
                    ("reviewer", False), models.Q(("judge", False), ("reviewer__isnull", True)), _connector="OR"
                ),
                fields=["task", "model", "created_at"],
                name="settlement_rejected_model",
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("failed", True)), fields=["task", "created_at"], name="settlement_failed"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("failed", True)),
                fields=["task", "model", "created_at"],
                name="settlement_failed_model",
            ),
        ),
    ]
