"""The reshaping stage: applies each reshaper in turn, and tracks the source of every row and column."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix, Rng
from imputers.data.dataframe import make_unique_names
from imputers.data.missing_index import compute_missing_mask
from imputers.data.structure import RowStructure
from imputers.data.table import Table
from imputers.engine.plan import Assignment, merge_assignments
from imputers.engine.random_streams import create_rng
from imputers.engine.stratified import Grouping
from imputers.errors import ImputationError
from imputers.events import Log
from imputers.events.engine import GroupsIgnored
from imputers.method import Block, Method, Reshape, Reshaper
from imputers.numerics.column_statistics import take_rows
from imputers.recipe import Recipe
from imputers.schema import Kind, Role, Schema


@dataclass(frozen=True, eq=False)
class FittedReshaper:
    method: Reshaper
    columns: Index
    transform: Callable[[Block, Rng], Reshape]


@dataclass(frozen=True, eq=False)
class WorkingTable:
    """The values that pass between stages, and how their rows and columns map to the input's."""

    values: Matrix
    schema: Schema
    structure: RowStructure
    not_applicable: Mapping[int, Mask]
    """Per column, the empty cells that a reshaper must not treat as missing."""
    source_rows: Index | None = None
    dropped_columns: tuple[int, ...] = ()
    added_columns: pd.DataFrame | None = None

    @classmethod
    def from_table(
        cls, table: Table, unseen_masks: Mapping[int, Mask], structure: RowStructure
    ) -> WorkingTable:
        not_applicable = dict(unseen_masks)
        for column, mask in table.not_applicable.items():
            not_applicable[column] = mask | not_applicable.get(column, False)
        return cls(table.values, table.schema, structure, not_applicable)

    def create_block(self, targets: Index, groups: Index | None, seed: int, log: Log) -> Block:
        usable = np.flatnonzero(self.schema.is_predictor & ~np.isnan(self.values).all(axis=0))
        return Block(
            self.values,
            self.schema,
            targets,
            usable,
            log,
            seed,
            groups,
            not_applicable=self.not_applicable,
            structure=self.structure,
        )

    def apply_reshape(self, reshape: Reshape, targets: Index) -> WorkingTable:
        table = self if reshape.rows is None else self._take_rows(reshape.rows)
        values, schema, added_columns = table.values, table.schema, table.added_columns
        if reshape.imputed_values is not None:
            is_target = np.zeros(len(schema), dtype=bool)
            is_target[targets] = schema.roles[targets] == Role.FILL
            derived_names = [name for name, declaration in schema.declared.items() if declaration.derived]
            is_target[schema.get_indices(derived_names)] = False
            target_mask = compute_missing_mask(values, table.not_applicable) & is_target
            values = np.asfortranarray(np.where(target_mask, reshape.imputed_values, values))
        if reshape.levels:
            kinds = schema.kinds.copy()
            kinds[list(reshape.levels)] = Kind.CATEGORY
            schema = replace(schema, kinds=kinds, levels={**schema.levels, **reshape.levels})
        if reshape.added_columns is not None and reshape.added_columns.shape[1]:
            added_columns = pd.concat([added_columns, reshape.added_columns], axis=1)
            names = make_unique_names([*schema.names, *added_columns.columns])
            added_columns = added_columns.set_axis(names[len(schema) :], axis=1)
        dropped_columns = self.dropped_columns + reshape.dropped_columns
        return replace(
            table, values=values, schema=schema, dropped_columns=dropped_columns, added_columns=added_columns
        )

    def _take_rows(self, rows: Index) -> WorkingTable:
        added_columns = self.added_columns
        return replace(
            self,
            values=take_rows(self.values, rows),
            structure=self.structure.take_rows(rows),
            not_applicable={column: mask[rows] for column, mask in self.not_applicable.items()},
            source_rows=rows if self.source_rows is None else self.source_rows[rows],
            added_columns=None if added_columns is None else added_columns.iloc[rows].reset_index(drop=True),
        )

    def reassign_columns(self, assignment: Assignment) -> Assignment:
        """Replace each reshaper with the method, if any, that imputes its remaining columns."""
        pairs: list[tuple[Method, Index]] = []
        for method, columns in assignment.items():
            if not isinstance(method, Reshaper):
                pairs.append((method, columns))
            elif next_method := method.get_next_method():
                pairs.append((next_method, np.setdiff1d(columns, self.dropped_columns)))
        return merge_assignments(pairs)


def run_reshapers(
    table: WorkingTable,
    assignment: Assignment,
    grouping: Grouping,
    recipe: Recipe,
    batch: int,
    log: Log,
    fitted: tuple[FittedReshaper, ...] | None = None,
) -> tuple[WorkingTable, tuple[FittedReshaper, ...]]:
    """Apply the reshapers of `assignment` in order, fitting each first unless `fitted` is given."""
    reshapers: list[FittedReshaper] = []
    for method, columns in assignment.items():
        if not isinstance(method, Reshaper):
            continue
        block = table.create_block(columns, grouping.get_group_codes(table.values), recipe.seed, log)
        # The stream after the last column's, which no model uses.
        rng = create_rng(recipe.seed, 0, 0, len(table.schema), batch)
        reshaper = (
            fitted[len(reshapers)] if fitted else FittedReshaper(method, columns, method.fit(block, rng))
        )
        reshapers.append(reshaper)
        table = table.apply_reshape(reshaper.transform(block, rng), columns)
        if not len(table.values):
            raise ImputationError(
                f"{method.name} leaves no rows, since every row has missing values. Drop the emptiest "
                "columns first, or choose a method that imputes."
            )
        if not fitted and recipe.by and not method.handles_groups and not method.get_next_method():
            log.record_event(GroupsIgnored(method.name))
    return table, tuple(reshapers)
