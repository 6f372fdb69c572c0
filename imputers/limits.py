"""Resource limits. The dashboard is shared, so it enforces them; the command line and the library do not."""

import os
from dataclasses import dataclass

from imputers.errors import InvalidParameterError, LimitExceededError

MB = 2**20
MAX_COMPRESSION_RATIO = 200
"""Real tables compress by a factor of 5 to 20; a decompression bomb, by 1,000."""

enforced = False
"""Set by the dashboard's server and workers. It is process-wide and not a context variable, because a thread
that did not inherit the context would run without limits."""


@dataclass(frozen=True)
class Limit:
    """A limit that the environment variable `variable` overrides.

    `default` and the variable are in `unit`. `maximum` and all amounts are in items, bytes or seconds.
    """

    name: str
    variable: str
    default: int
    unit: str = ""
    unit_size: int = 1

    @property
    def maximum(self) -> int:
        return read_positive_integer(self.variable, self.default) * self.unit_size

    def format_amount(self, amount: int) -> str:
        """Format `amount` in `unit`, rounded up."""
        return f"{-(-amount // self.unit_size):,} {self.unit}".rstrip()

    def create_error(self, amount: int) -> LimitExceededError:
        return LimitExceededError(
            f"The {self.name} ({self.format_amount(amount)}) exceeds this server's limit of "
            f"{self.format_amount(self.maximum)}. The command line has no such limit (see gaplens impute "
            f"--help), or the server's administrator can raise {self.variable}."
        )


UPLOAD = Limit("size of the upload", "GAPLENS_MAX_UPLOAD_MB", 1024, "MB", MB)
UNPACKED = Limit("unpacked size of the file", "GAPLENS_MAX_UNPACKED_MB", 4096, "MB", MB)
CELLS = Limit("number of cells", "GAPLENS_MAX_CELLS", 200_000_000)
COLUMNS = Limit("number of columns", "GAPLENS_MAX_COLUMNS", 250_000)
IMPUTATIONS = Limit("number of imputed datasets", "GAPLENS_MAX_M", 200)
ITERATIONS = Limit("number of iterations", "GAPLENS_MAX_ROUNDS", 500)
MEMORY = Limit("memory use of all workspaces", "GAPLENS_MAX_MEMORY_MB", 8192, "MB", MB)
VISITOR_MEMORY = Limit("memory use of your workspaces", "GAPLENS_MAX_VISITOR_MEMORY_MB", 6144, "MB", MB)
JOB_TIME = Limit("run time of the job", "GAPLENS_MAX_JOB_MINUTES", 120, "min", 60)
JOB_MEMORY = Limit("memory use of the job", "GAPLENS_MAX_JOB_MEMORY_MB", 8192, "MB", MB)
LIMITS = (
    UPLOAD,
    UNPACKED,
    CELLS,
    COLUMNS,
    IMPUTATIONS,
    ITERATIONS,
    MEMORY,
    VISITOR_MEMORY,
    JOB_TIME,
    JOB_MEMORY,
)


def read_positive_integer(variable: str, default: int) -> int:
    """Read the environment variable `variable`, or return `default` if it is unset or empty."""
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal() or int(text) == 0:
        raise InvalidParameterError(f"{variable} must be a positive integer; got '{text}'.")
    return int(text)


def enforce_limit(limit: Limit, amount: int) -> None:
    """Raise LimitExceededError if limits are enforced and `amount` exceeds `limit`."""
    if enforced and amount > limit.maximum:
        raise limit.create_error(amount)


def enforce_unpacked_size(size: int, packed_size: int) -> None:
    """Check an archive's declared or running unpacked `size`. A decompression bomb is rejected everywhere."""
    if size > UNPACKED.maximum and size > MAX_COMPRESSION_RATIO * packed_size:
        raise LimitExceededError(
            f"The file unpacks to over {MAX_COMPRESSION_RATIO} times its size, and exceeds the limit of "
            f"{UNPACKED.format_amount(UNPACKED.maximum)}. If you trust it, unpack it yourself or raise "
            f"{UNPACKED.variable}."
        )
    enforce_limit(UNPACKED, size)
