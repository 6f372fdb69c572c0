"""Validation of user input against type annotations."""

import msgspec
import numpy as np

from imputers.errors import InvalidParameterError


def validate_type[T](value: object, expected_type: type[T], description: str) -> T:
    """Convert `value` to `expected_type` ('5' becomes 5 for int). The error begins with `description`."""
    try:
        return msgspec.convert(
            msgspec.to_builtins(value, enc_hook=_encode_numpy), expected_type, strict=False
        )
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        raise InvalidParameterError(
            f"{description} is not valid: {str(error).replace('`$.', '`')}."
        ) from None


def _encode_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be stored in a recipe")
