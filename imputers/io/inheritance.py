"""The read options that a later file, or another partition, inherits from an earlier one."""

from collections.abc import Iterable

import msgspec

from imputers.recipe import ReadOptions


def merge_detected_options(detected: Iterable[ReadOptions]) -> ReadOptions:
    """Take each option from the first file that proved it. Each range of `years` spans all the files."""
    fields: dict[str, object] = {}
    years_by_name: dict[str, list[int]] = {}
    for options in detected:
        for name, value in msgspec.structs.asdict(options).items():
            if value not in (None, ()):
                fields.setdefault(name, value)
        for name, *years in options.years:
            years_by_name.setdefault(name, []).extend(years)
    fields["years"] = [(name, min(years), max(years)) for name, years in years_by_name.items()]
    return msgspec.convert(fields, ReadOptions)


def may_change_reading(inherited: ReadOptions, detected: ReadOptions) -> bool:
    """Return whether a file in which `detected` was found could be read differently with `inherited`."""
    merged = merge_detected_options([detected, inherited])
    has_same_conventions = (merged.decimal, merged.dates) == (detected.decimal, detected.dates)
    has_same_years = not detected.years or merged.years == detected.years
    has_same_layout = not inherited.column_names or (
        (inherited.column_names, inherited.label_rows) == (detected.column_names, detected.label_rows)
    )
    has_same_header = inherited.header_row != 0 or not detected.header_row
    return not (has_same_conventions and has_same_years and has_same_layout and has_same_header)
