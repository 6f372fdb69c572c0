"""The planning stage: which method imputes each column, and within what bounds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from imputers.arrays import Index, Mask, Matrix
from imputers.catalog import create_method
from imputers.data.structure import RowStructure
from imputers.engine.constraints.bounds import Bounds
from imputers.engine.constraints.row_constraints import Constraints
from imputers.errors import ImputationError, InvalidParameterError
from imputers.events import Log
from imputers.events.engine import FewObservedValues
from imputers.method import Block, ColumnModel, Method, Reshaper
from imputers.recipe import Recipe
from imputers.schema import Role, Schema

type Assignment = Mapping[Method, Index]
"""The ascending column indices of each method."""
MAX_CHAINED_FEATURES = 2500
MIN_RELIABLE_OBSERVED_COUNT = 5


@dataclass(frozen=True, eq=False)
class Plan:
    """The decisions that are made from the whole table, before any model is fitted."""

    schema: Schema
    structure: RowStructure
    """The design of the whole table, without its rows."""
    recipe: Recipe
    models: Assignment
    is_usable: Mask
    """True for columns that models may learn from."""
    constraints: Constraints
    enforced_bounds: Bounds
    plausible_bounds: Bounds
    """Differs from `enforced_bounds` for normal draws, which are only checked against it."""
    is_binary: Mask
    """True for numeric columns with two distinct values."""

    @property
    def has_model(self) -> Mask:
        mask = np.zeros(len(self.schema), dtype=bool)
        for columns in self.models.values():
            mask[columns] = True
        return mask

    @property
    def imputation_count(self) -> int:
        """The number of distinct imputed datasets: deterministic methods run once."""
        return self.recipe.m if any(method.draws for method in self.models) else 1


def assign_methods(recipe: Recipe, schema: Schema) -> Assignment:
    """Assign every column to the method that `recipe` names for it."""
    columns_by_method: dict[Method, list[int]] = defaultdict(list)
    for name, step in recipe.per_column.items():
        column, method = schema.get_index(name), create_method(step.method, step.params)
        if schema.roles[column] != Role.FILL and not isinstance(method, Reshaper):
            raise InvalidParameterError(
                f"'{name}' has a method of its own, but its role is '{schema.roles[column]}'. "
                "Set its role to 'fill', or remove the method."
            )
        columns_by_method[method].append(column)
    assigned_columns = [column for columns in columns_by_method.values() for column in columns]
    other_columns = np.delete(np.arange(len(schema)), assigned_columns).tolist()
    columns_by_method[create_method(recipe.method, recipe.params)] += other_columns
    return {
        method: np.sort(np.array(columns, dtype=np.intp)) for method, columns in columns_by_method.items()
    }


def merge_assignments(pairs: Iterable[tuple[Method, Index]]) -> Assignment:
    """Merge the columns of equal methods, and omit methods that have none."""
    arrays_by_method = defaultdict(list)
    for method, columns in pairs:
        if len(columns):
            arrays_by_method[method].append(columns)
    return {method: np.sort(np.concatenate(arrays)) for method, arrays in arrays_by_method.items()}


def validate_feature_count(feature_count: int) -> None:
    if feature_count > MAX_CHAINED_FEATURES:
        raise ImputationError(
            f"Chained methods take at most {MAX_CHAINED_FEATURES:,} columns, a category counting once per "
            f"level, and this table has {feature_count:,}. Use knn, lowrank, mode or random, or set the role "
            "of some columns to 'carry'."
        )


def build_plan(
    values: Matrix,
    schema: Schema,
    structure: RowStructure,
    recipe: Recipe,
    assignment: Assignment,
    constraints: Constraints,
    observed_counts: Index,
    needs_model: Mask,
    log: Log,
) -> Plan:
    """Select a model and bounds for each column of `needs_model` that can have one."""
    is_usable = schema.is_predictor & (observed_counts > 0)
    is_target = needs_model & (schema.roles == Role.FILL) & is_usable
    is_target[list(constraints.formulas)] = False
    usable_columns = np.flatnonzero(is_usable)
    pairs: list[tuple[Method, Index]] = []
    for method, columns in assignment.items():
        if not len(targets := columns[is_target[columns]]):
            continue
        if isinstance(method, ColumnModel):
            validate_feature_count(len(usable_columns))
        block = Block(values, schema, targets, usable_columns, log, recipe.seed, structure=structure)
        if delegates := method.select_column_methods(block):
            pairs += [(delegates.get(column, method), np.array([column])) for column in targets.tolist()]
        else:
            pairs.append((method, targets))
    models = merge_assignments(pairs)
    for column in np.flatnonzero(
        is_target & (observed_counts < min(MIN_RELIABLE_OBSERVED_COUNT, len(values)))
    ):
        log.record_event(FewObservedValues(int(observed_counts[column]), column=schema.names[column]))

    needs_plausible, keeps_raw_draws = np.zeros((2, len(schema)), dtype=bool)
    for method, columns in models.items():
        needs_plausible[columns] = recipe.plausible and not method.is_exact
        keeps_raw_draws[columns] = method.has_normal_draws and recipe.m > 1
    # A detected bound is a matter of plausibility, unlike one that the user declared.
    user_bounds = Bounds.from_schema(replace(schema, declared=recipe.columns))
    declared_bounds = user_bounds.replace_columns(needs_plausible, Bounds.from_schema(schema))
    plausible_bounds, is_binary = declared_bounds.narrow_to_observed(values, schema, needs_plausible)
    return Plan(
        schema=schema,
        structure=structure.take_rows(np.zeros(0, np.intp)),
        recipe=recipe,
        models=models,
        is_usable=is_usable,
        constraints=constraints,
        enforced_bounds=plausible_bounds.replace_columns(keeps_raw_draws & ~is_binary, declared_bounds),
        plausible_bounds=plausible_bounds,
        is_binary=is_binary,
    )
