"""The imputation results of one workspace, keyed by recipe."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from gaplens.server.workspaces.recipe_keys import compute_recipe_key, describe_recipe, format_recipe_label
from imputers.recipe import Recipe
from imputers.result import Imputation

IMPORTED_LABEL = "imported"


@dataclass(frozen=True, eq=False)
class ResultEntry:
    key: str
    recipe: Recipe
    """The recipe as it was submitted."""
    result: Imputation
    label: str
    size: int
    """In bytes, excluding the table."""

    @classmethod
    def from_result(cls, recipe: Recipe, result: Imputation, size: int) -> Self:
        label = IMPORTED_LABEL if result.is_imported else format_recipe_label(recipe)
        return cls(compute_recipe_key(recipe), recipe, result, label, size)

    @property
    def description(self) -> str:
        return "the program that made the file" if self.result.is_imported else describe_recipe(self.recipe)


@dataclass(frozen=True)
class ResultStore:
    """Immutable, so that a page can read it while a job's thread adds a result."""

    entries: tuple[ResultEntry, ...] = ()

    def __iter__(self) -> Iterator[ResultEntry]:
        return iter(self.entries)

    def get_entry(self, key: str) -> ResultEntry | None:
        return next((entry for entry in self.entries if entry.key == key), None)

    def add_entry(self, new_entry: ResultEntry) -> Self:
        other_entries = (entry for entry in self.entries if entry.key != new_entry.key)
        return replace(self, entries=(*other_entries, new_entry))

    def filter_entries(self, predicate: Callable[[ResultEntry], bool]) -> Self:
        return replace(self, entries=tuple(filter(predicate, self.entries)))


def make_labels_unique(entries: Iterable[ResultEntry]) -> list[ResultEntry]:
    """Append " (2)", " (3)" and so on to repeated labels."""
    label_counts: Counter[str] = Counter()
    unique_entries = []
    for entry in entries:
        label_counts[entry.label] += 1
        count = label_counts[entry.label]
        unique_entries.append(entry if count == 1 else replace(entry, label=f"{entry.label} ({count})"))
    return unique_entries
