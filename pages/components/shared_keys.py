"""Keys of the workspace outputs and widget values that one page writes and another reads."""

NOTICE_KEY = "notice"
"""The text of a notice that every page displays until the user dismisses it."""
LITTLE_TEST_KEY = "little_test"
TRIAL_KEY = "trial"
FAIRNESS_GROUP_KEY = "compare.group"
IMPORTANCE_TARGET_KEY = "compare.importance_target"
