from hashlib import sha256

from feedback.rollups.usage import Usage
from routing.engine.evidence import Evidence


def test_the_columns_of_stored_rollups_change_only_with_a_migration():
    """Rollups hold their sums by position. Write a migration that rewrites them, and then change this digest."""
    assert sha256(repr((Usage.COLUMNS, Evidence.COLUMNS)).encode()).hexdigest()[:16] == "99925198776e8b85"
