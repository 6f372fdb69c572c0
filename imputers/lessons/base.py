"""Lesson definition: a question, its controls, and a function from their settings to a Scene."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imputers.lessons.panels import Scene

type RepeatResults = NDArray[np.float64]
"""The outcomes of a lesson's repeats so far, stacked along the first axis."""


@dataclass(frozen=True)
class Slider:
    name: str
    label: str
    low: int
    high: int
    step: int
    default: int
    unit: str = ""
    help: str | None = None

    @property
    def values(self) -> list[int]:
        return list(range(self.low, self.high + 1, self.step))


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    options: Mapping[str, str]
    """The display label of each value."""
    default: str
    help: str | None = None

    @property
    def values(self) -> list[str]:
        return list(self.options)


@dataclass(frozen=True)
class MultiChoice:
    """A choice of up to `max_selections` options."""

    name: str
    label: str
    options: Mapping[str, str]
    default: tuple[str, ...]
    max_selections: int


type Control = Slider | Choice | MultiChoice


@dataclass(frozen=True)
class Repeats:
    """A simulation whose `run_repeat(repeat_index, seed=, **settings)` is pure, so it can run in batches."""

    count: int
    run_repeat: Callable[..., RepeatResults]

    def run_batch(
        self, completed_count: int, time_budget_seconds: float, settings: Mapping[str, Any]
    ) -> RepeatResults:
        """Run repeats from `completed_count` until the time budget is spent; at least one runs."""
        deadline, results = time.monotonic() + time_budget_seconds, []
        for repeat_index in range(completed_count, self.count):
            results.append(self.run_repeat(repeat_index, **settings))
            if time.monotonic() > deadline:
                break
        return np.array(results)


@dataclass(frozen=True, kw_only=True)
class Lesson:
    name: str
    """The lesson's identifier in URLs."""
    title: str
    question: str
    data_description: str
    controls: tuple[Slider | Choice, ...]
    build_scene: Callable[..., Scene]
    """Takes the seed and control values as keywords, preceded by `RepeatResults` if `repeats` is set."""
    repeats: Repeats | None = None

    @property
    def defaults(self) -> dict[str, Any]:
        return {control.name: control.default for control in self.controls}

    def run_lesson(self, seed: int = 0, **settings: Any) -> Scene:
        """Build the final scene; controls absent from `settings` take their defaults."""
        settings = self.defaults | settings | {"seed": seed}
        if self.repeats is None:
            return self.build_scene(**settings)
        return self.build_scene(self.repeats.run_batch(0, np.inf, settings), **settings)
