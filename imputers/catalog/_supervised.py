"""Shared by the machine-learning methods: row sampling, target coding and size limits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.design import Rows, Task
from imputers.encoding import MAX_LEVELS, Encoding
from imputers.errors import ImputationError
from imputers.events.methods import RareLevelsMerged, RareLevelsNotImputed, TrainingRowsSampled
from imputers.method import Block

MAX_CLASSES = 50


@dataclass
class TrainingSampleState:
    positions: Index | None = None
    """Indices into `Task.known`."""


class EncodedTarget(NamedTuple):
    y: Vector
    """Class codes, in which all rare classes share the last code; or the numeric values."""
    classes: Vector | None
    """The most frequent classes, by code. None for a numeric target."""
    code_count: int
    """0 for a numeric target."""


def sample_training_rows(task: Task, max_rows: int, method_name: str, rng: Rng) -> tuple[Rows, Vector]:
    """Return the observed rows and their values, or a sample of them that is the same in each iteration."""
    if len(task.y) <= max_rows:
        return task.known, task.y
    task.log.record_event(TrainingRowsSampled(method_name, max_rows, "most_rows"))
    state = task.get_warm_start_state(TrainingSampleState)
    if state.positions is None:
        state.positions = np.sort(rng.choice(len(task.y), max_rows, replace=False))
    return task.known.take(state.positions), task.y[state.positions]


def encode_target(task: Task, y: Vector) -> EncodedTarget:
    if task.classes is None:
        return EncodedTarget(y, None, 0)
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(classes) > MAX_CLASSES:
        task.record_event(RareLevelsNotImputed(MAX_CLASSES))
    frequency_order = np.argsort(-counts, kind="stable")
    codes = np.argsort(frequency_order)[codes].clip(max=MAX_CLASSES)
    return EncodedTarget(codes.astype(float), classes[frequency_order[:MAX_CLASSES]], int(codes.max()) + 1)


def decode_scores(scores: Matrix, classes: Vector | None) -> Vector:
    """Convert `scores` of shape (codes, rows) for an `EncodedTarget` to table values."""
    return scores[0] if classes is None else classes[scores[: len(classes)].argmax(axis=0)]


def check_feature_count(feature_count: int, max_features: int, method_name: str) -> None:
    if feature_count > max_features:
        raise ImputationError(
            f"{method_name} accepts at most {max_features:,} columns, counting each level of a category; "
            f"this table has {feature_count:,}. Use lowrank, knn, mode or random, or set the role of some "
            "columns to 'carry'."
        )


def record_merged_levels(block: Block, encoding: Encoding) -> None:
    for column, classes in encoding.classes.items():
        if not encoding.is_cumulative_coded[column] and len(classes) > MAX_LEVELS:
            block.record_event(RareLevelsMerged(MAX_LEVELS, len(classes)), column)
