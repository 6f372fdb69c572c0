"""Infers the order of ordinal labels: ratings such as poor to excellent, and intervals such as 10-15k."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import inf

_RATING_SCALES = [
    scale.split()
    for scale in (
        "verypoor verybad poor bad fair average good verygood excellent",
        "stronglydisagree disagree somewhatdisagree neutral neitheragreenordisagree somewhatagree agree "
        "stronglyagree",
        "verydissatisfied dissatisfied neutral satisfied verysatisfied",
        "never rarely seldom occasionally sometimes often usually veryoften always",
        "none verylow low medium mid moderate high veryhigh",
        "none mild moderate severe verysevere",
        "small medium large",
        "xs s m l xl xxl",
    )
]
_AMOUNT = r"[$€£]?(\d[\d,]*(?:\.\d+)?) ?([km]?)"
_INTERVAL = re.compile(
    rf"(?P<under><=?|under|less than|up to)? ?(?P<over>>=?|over|more than)? ?{_AMOUNT}"
    rf"(?: ?(?:-|–|to) ?{_AMOUNT})?(?P<more>\+| or more| and over)?"
)
_MULTIPLIERS = {"": 1, "k": 1e3, "m": 1e6}


def infer_scale_order(levels: Sequence[object]) -> tuple[str, ...]:
    """Return `levels` from lowest to highest, or () unless they all belong to one scale."""
    labels = [level for level in levels if isinstance(level, str)]
    if len(labels) < len(levels):
        return ()
    normalised = {label: re.sub(r"[\W_]", "", label.casefold()) for label in labels}
    for scale in _RATING_SCALES:
        if set(normalised.values()) <= set(scale):
            return tuple(sorted(labels, key=lambda label: scale.index(normalised[label])))
    intervals = {label: interval for label in labels if (interval := _parse_interval(label.casefold()))}
    ordered_labels = sorted(intervals, key=intervals.__getitem__)
    are_disjoint = all(
        intervals[lower][1] <= intervals[upper][0] for lower, upper in pairwise(ordered_labels)
    )
    has_range = any(start < end for start, end in intervals.values())
    return tuple(ordered_labels) if len(ordered_labels) == len(labels) and are_disjoint and has_range else ()


def _parse_interval(label: str) -> tuple[float, float] | None:
    if not (match := _INTERVAL.fullmatch(label)):
        return None
    start_text, start_suffix, end_text, end_suffix = match.group(3, 4, 5, 6)
    start = float(start_text.replace(",", "")) * _MULTIPLIERS[start_suffix or end_suffix or ""]
    end = float(end_text.replace(",", "")) * _MULTIPLIERS[end_suffix] if end_text else start
    if match["under"]:
        return -inf, end
    return start, inf if match["over"] or match["more"] else end
