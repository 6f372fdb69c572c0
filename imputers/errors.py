"""Errors caused by input. Each message names the cause and a remedy."""


class GaplensError(ValueError):
    """Base class of every error caused by input. Any other exception that escapes the library is a bug.

    Examples
    --------
    >>> import imputers
    >>> try:
    ...     imputers.Recipe.from_json("{}")
    ... except imputers.GaplensError as error:
    ...     print(type(error).__name__)
    ReadError
    """


class ReadError(GaplensError):
    """A file, recipe or project is unreadable or malformed."""


class InvalidParameterError(GaplensError):
    """A method, setting, column name, rule or formula is invalid."""


class ImputationError(GaplensError):
    """The method cannot impute this table."""


class LimitExceededError(GaplensError):
    """The input exceeds a documented limit."""
