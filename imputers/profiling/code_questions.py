"""Questions about values that may be missing-value codes. One question covers a code in all columns."""

from collections import defaultdict
from collections.abc import Iterable

from imputers.formatting import format_count, format_names
from imputers.profiling.disguised_missing import DisguisedMissingValue, DisguiseType
from imputers.questions import AddMarkers, Answer, Question, QuestionType, RecipeEdit, SetKind
from imputers.schema import Kind

MAX_LISTED_VALUES = 12


def build_code_questions(suspects: Iterable[DisguisedMissingValue]) -> list[Question]:
    """Group the suspects that are not yet missing: by code if several columns share it, else by column.

    A zero is asked about by column, since it may be real in one and not in another.
    """
    suspects = [suspect for suspect in suspects if not suspect.is_applied]
    suspects_by_code = defaultdict(list)
    for suspect in suspects:
        if suspect.disguise_type != DisguiseType.ZERO:
            suspects_by_code[suspect.value].append(suspect)
    groups = defaultdict(list)
    for suspect in suspects:
        is_shared = suspect.disguise_type != DisguiseType.ZERO and len(suspects_by_code[suspect.value]) > 1
        groups[is_shared, suspect.value if is_shared else suspect.column].append(suspect)
    return [
        _build_shared_code_question(group) if is_shared else _build_column_question(group)
        for (is_shared, _), group in groups.items()
    ]


def _build_shared_code_question(suspects: list[DisguisedMissingValue]) -> Question:
    code, names = suspects[0].value, tuple(suspect.column for suspect in suspects)
    cell_count = format_count(sum(suspect.count for suspect in suspects), "cell")
    return Question(
        identifier=f"{QuestionType.DISGUISED_MISSING}={code}",
        type=QuestionType.DISGUISED_MISSING,
        columns=names,
        text=f"{code} is in {cell_count} of {format_names(names)}.",
        evidence=f"{suspects[0].reason.split('. ')[0].rstrip('.')}. Several columns have it.",
        answers=(
            Answer("accept", "Treat as missing", tuple(AddMarkers(name, (code,), True) for name in names)),
            _build_rejection([[suspect] for suspect in suspects]),
        ),
    )


def _build_column_question(suspects: list[DisguisedMissingValue]) -> Question:
    name, values = suspects[0].column, tuple(suspect.value for suspect in suspects)
    accept_label = "Not measured" if suspects[0].disguise_type == DisguiseType.ZERO else "Treat as missing"
    answers = [Answer("accept", accept_label, (AddMarkers(name, values, is_missing=True),))]
    if 1 < len(values) <= MAX_LISTED_VALUES:
        answers += [
            Answer(
                f"accept:{value}",
                f"Treat {value} as missing",
                (AddMarkers(name, (value,), True),),
                is_partial=True,
            )
            for value in values
        ]
    listing = ", ".join(
        f"{suspect.value} in {format_count(suspect.count, 'cell')}"
        for suspect in suspects[:MAX_LISTED_VALUES]
    )
    if len(suspects) > MAX_LISTED_VALUES:
        listing += f" and {format_count(len(suspects) - MAX_LISTED_VALUES, 'more value')}"
    return Question(
        identifier=f"{QuestionType.DISGUISED_MISSING}:{name}",
        type=QuestionType.DISGUISED_MISSING,
        columns=(name,),
        text=f"'{name}' has {listing}.",
        evidence=" ".join(dict.fromkeys(suspect.reason for suspect in suspects)),
        answers=(*answers, _build_rejection([suspects])),
    )


def _build_rejection(suspects_by_column: list[list[DisguisedMissingValue]]) -> Answer:
    edits: list[RecipeEdit] = [
        SetKind(suspects[0].column, Kind.TEXT)
        if suspects[0].disguise_type == DisguiseType.UNPARSABLE
        else AddMarkers(suspects[0].column, tuple(suspect.value for suspect in suspects), is_missing=False)
        for suspects in suspects_by_column
    ]
    return Answer("reject", "It is text" if isinstance(edits[0], SetKind) else "They are real", tuple(edits))
