"""Output that several subcommands share. Results go to stdout, and everything else to stderr."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from gaplens.commands.terminal import shorten_text as shorten_text
from gaplens.commands.terminal import terminal
from imputers.events import Event, Topic
from imputers.formatting import format_count, format_names
from imputers.io.writing import validate_output_path as validate_output_path
from imputers.questions import Question

LINE_WIDTH = 100
MAX_LINES_PER_TOPIC = 12
MAX_PRINTED_QUESTIONS = 10
_WARNING_TOPICS = (Topic.CAUTION, Topic.CONVERGENCE)
"""These are printed first, and never omitted."""
_MIN_MERGED_COLUMNS = 4

print_message = terminal.print_message
report_progress = terminal.report_progress


def print_events(events: Iterable[Event]) -> None:
    """Print the warnings, and then a summary of each other topic."""
    events_by_topic: dict[Topic, list[Event]] = {topic: [] for topic in _WARNING_TOPICS}
    for event in events:
        events_by_topic.setdefault(event.topic, []).append(event)
    for topic, topic_events in events_by_topic.items():
        lines = list(map(str, topic_events) if terminal.is_verbose else _merge_events(topic_events))
        max_count = len(lines) if terminal.is_verbose or topic in _WARNING_TOPICS else MAX_LINES_PER_TOPIC
        for line in lines[:max_count]:
            print_message(f"[{topic}] {line}")
        if len(lines) > max_count:
            print_message(f"[{topic}] ... and {len(lines) - max_count:,} more; --verbose lists them.")


def _merge_events(events: list[Event]) -> Iterator[str]:
    """Yield one line per event, or per message if many columns share it."""
    events_by_message = defaultdict(list)
    for event in events:
        events_by_message[event.message].append(event)
    for message, group in events_by_message.items():
        if len(group) < _MIN_MERGED_COLUMNS:
            yield from map(str, group)
            continue
        cell_count = sum(event.count or 0 for event in group)
        cells = f" ({format_count(cell_count, 'cell')})" if cell_count else ""
        yield f"{format_names(event.column for event in group)}{cells}: {message}"


def format_question(question: Question) -> str:
    """List each answer that has a command-line option under the question and its evidence."""
    answer_lines = [
        f"{answer.label}: {answer.cli_option}" for answer in question.answers if answer.cli_option
    ]
    return "\n    ".join([str(question), *answer_lines])


def print_questions(questions: Sequence[Question]) -> None:
    max_count = len(questions) if terminal.is_verbose else MAX_PRINTED_QUESTIONS
    for question in questions[:max_count]:
        print_message(f"[question] {format_question(question)}")
    if len(questions) > max_count:
        print_message(f"[question] ... and {len(questions) - max_count:,} more; --verbose lists them.")


def print_json(value: object) -> None:
    """Print `value` as indented JSON. NaN and infinity become null."""
    encoded = msgspec.json.encode(value, enc_hook=lambda array: np.asarray(array).tolist())
    print(msgspec.json.format(encoded).decode())
