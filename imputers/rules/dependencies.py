"""The columns that each formula and not-applicable condition reads, so that a new one forms no cycle."""

from collections import defaultdict
from collections.abc import Iterable

from imputers.expressions.compiler import compile_expression
from imputers.schema import Schema


class DependencyGraph:
    def __init__(self, schema: Schema) -> None:
        self.inputs: dict[int, set[int]] = defaultdict(set)
        for name, declaration in schema.declared.items():
            for text in filter(None, (declaration.derived, declaration.not_applicable)):
                self.inputs[schema.get_index(name)].update(compile_expression(text, schema).columns)

    def find_ancestors(self, columns: Iterable[int]) -> set[int]:
        """Return `columns` and all that they read, directly or not."""
        reached: set[int] = set()
        frontier = set(columns)
        while frontier:
            reached |= frontier
            frontier = set().union(*(self.inputs.get(index, ()) for index in frontier)) - reached
        return reached

    def try_add(self, column: int, input_columns: Iterable[int]) -> bool:
        """Record that `column` depends on `input_columns`, unless that forms a cycle."""
        new_inputs = set(input_columns)
        if is_acyclic := column not in self.find_ancestors(new_inputs):
            self.inputs[column] |= new_inputs
        return is_acyclic
