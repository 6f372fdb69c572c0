"""The provenance of a cell in an imputed dataset."""

from enum import StrEnum, auto

import msgspec

from imputers.events import Event


class OriginKind(StrEnum):
    OBSERVED = auto()
    IMPUTED = auto()
    DERIVED = auto()
    DEDUCED = auto()
    NOT_APPLICABLE = auto()
    LEFT_EMPTY = auto()


class CellOrigin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a cell's value comes from, or why it has none. `str` gives the label in `Imputation.origins`."""

    kind: OriginKind
    method: str | None = None
    """For IMPUTED, the method's name."""
    rule: str | None = None
    """For DEDUCED, the rule's name and definition."""
    reason: Event | None = None
    """For LEFT_EMPTY, the event that explains it, without its column and count."""
    is_declared_missing: bool = False
    """Whether the source has a missing-value code or an outlier in the cell."""

    def __str__(self) -> str:
        match self.kind:
            case OriginKind.OBSERVED:
                label = "observed"
            case OriginKind.IMPUTED:
                label = f"filled by {self.method}"
            case OriginKind.DERIVED:
                label = "derived from its formula"
            case OriginKind.DEDUCED:
                label = f"deduced by {self.rule}"
            case OriginKind.NOT_APPLICABLE:
                label = "not applicable"
            case OriginKind.LEFT_EMPTY:
                label = "left empty" if self.reason is None else f"left empty. {self.reason.message}"
        return f"declared missing, {label}" if self.is_declared_missing else label


ADDED_ROW_ORIGIN = CellOrigin(OriginKind.DEDUCED, rule="the design, in an added row")
"""The origin of the time and of the cluster's constant values in a row that the table lacks."""
