"""What a column's name suggests about its structure. A hint lowers the evidence that the data must give."""

import re

from imputers.data.kind_inference import is_key_name

_CLUSTER_PATTERN = re.compile(
    r"\b(cluster|school|classroom|teacher|patient|subject|subj|participant|respondent|person|pupil|student|"
    r"child|site|cent(er|re)|hospital|clinic|practice|ward|household|family|litter|herd|farm|plot|animal|"
    r"psu|station|sensor|device|meter|village|county|district|country|firm|company|store|team|customer|user|"
    r"batch)( ?(id|code|name|key|no|nr|num|number))?$|^(u?subj|p|pat|hh|s)id$"
)
_TIME_PATTERN = re.compile(
    r"\b(time|timestamp|timepoint|date|datetime|epoch|a?visitn?|visitnum|wave|occasion|session|period|round|"
    r"step|year|quarter|month|week|day|hour|minute|second)s?\b|^t$"
)
_BIRTH_PATTERN = re.compile(r"birth|\b(dob|born)\b")
_LABEL_PATTERN = re.compile(
    r"\b(class|label|target|species|type|category|diagnosis|outcome|arm|treatment|condition|rating|score|"
    r"grade|age|dose)$"
)
_STRONG_WEIGHT_PATTERN = re.compile(
    r"\b(sampl\w*|samp|survey|svy|design|person|per|household|hh|final|fin|case|post ?strat\w*|p|d|ps|llcp)"
    r" ?(weight|wgt|wght|wt)s?\b|^wt(mec|int|saf|dr|ss)|^ipw$"
)
_WEIGHT_PATTERN = re.compile(r"^(weights?|wgt|wt|w)$")
_STRATUM_PATTERN = re.compile(r"strat(um|a)|stra$|\bst ?str$")
_PSU_PATTERN = re.compile(r"psu\b|^cluster( id)?$")
_DURATION_PATTERN = re.compile(
    r"^(fu|surv\w*|follow ?up|os|pfs|event)? ?(time|duration|tenure|years|months|weeks|days)$|^time to |"
    r"^(follow ?up|survival)$"
)
_EVENT_PATTERN = re.compile(
    r"\b(status|fustat|event|death|died|dead|relapsed?|recurrence|failed|failure|churn(ed)?)$"
)


def _split_words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_cluster_name(name: str) -> bool:
    return not is_time_name(name) and bool(_CLUSTER_PATTERN.search(_split_words(name)) or is_key_name(name))


def is_time_name(name: str) -> bool:
    return bool(_TIME_PATTERN.search(_split_words(name)))


def is_birth_name(name: str) -> bool:
    return bool(_BIRTH_PATTERN.search(_split_words(name)))


def is_label_name(name: str) -> bool:
    """Return whether the name suggests a class label, a treatment or a measurement."""
    return bool(_LABEL_PATTERN.search(_split_words(name)))


def is_sampling_weight_name(name: str) -> bool:
    return bool(_STRONG_WEIGHT_PATTERN.search(_split_words(name)))


def is_weight_name(name: str) -> bool:
    """Return whether the name suggests a weight, which may be a body weight."""
    return bool(_WEIGHT_PATTERN.search(_split_words(name)))


def is_stratum_name(name: str) -> bool:
    return bool(_STRATUM_PATTERN.search(_split_words(name)))


def is_psu_name(name: str) -> bool:
    return bool(_PSU_PATTERN.search(_split_words(name)))


def is_duration_name(name: str) -> bool:
    return bool(_DURATION_PATTERN.search(_split_words(name)))


def is_event_name(name: str) -> bool:
    return bool(_EVENT_PATTERN.search(_split_words(name)))
