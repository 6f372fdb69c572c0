"""Suggests rules that the observed data support."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from imputers.arrays import Index, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.expressions.tokenizer import quote_name
from imputers.formatting import format_count
from imputers.numerics.sampling import sample_blocks
from imputers.rule_types import Between, Declaration, Lookup, Rule, Total
from imputers.rules.discovery import (
    MIN_SUPPORT_ROWS,
    ProductCandidate,
    find_products,
    find_sums,
    select_search_columns,
)
from imputers.rules.evaluation import GroupModes, Support, bind_rule, compute_formula_support
from imputers.rules.skip_patterns import find_skip_patterns

MAX_SEARCH_ROWS = 5000
"""Candidates are sought in a sample of this size, and then verified on all rows."""
MAX_SUGGESTIONS_PER_TYPE = 12
MIN_AGREEMENT = 0.95
INEXACT_LOOKUP_AGREEMENT = 0.9
_SAMPLE_BLOCK_COUNT = 50
_PRODUCT_TEMPLATES = {1: "{} * {}", -1: "{} / {}", -2: "{} / {}^2"}


@dataclass(frozen=True)
class Suggestion:
    proposal: Rule | Declaration
    evidence: str

    @property
    def text(self) -> str:
        return str(self.proposal)


def suggest_rules(data: TableLike, rules: Sequence[Rule] = ()) -> list[Suggestion]:
    """Find rules that hold in at least 95% of the observed rows and involve a column with missing values.

    The search covers up to 60 columns: those with missing values, and their neighbours.

    Parameters
    ----------
    data : Table or DataFrame
    rules : sequence of rules
        Rules already in use. No further rule is suggested for their columns.

    Returns
    -------
    list of Suggestion
        Each has a `proposal` (a rule or a `Declaration`) and its `evidence`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import suggest_rules
    >>> orders = pd.DataFrame({"net": range(1, 21), "tax": [2, 9, 4, 7] * 5})
    >>> orders["gross"] = (orders["net"] + orders["tax"]).mask(orders["net"] == 3)
    >>> suggest_rules(orders)[0].proposal
    Total(column='gross', parts=('net', 'tax'))
    """
    table = as_table(data)
    # A relation that the defaults already act on is still returned, so that it can be declared.
    table = replace(table, schema=replace(table.schema, declared=table.user_declarations))
    search = _RuleSearch(table)
    determined_names = {rule.column for rule in rules}
    determined_names |= {name for name, column in table.schema.declared.items() if column.derived}
    suggestions = suggest_not_applicable(table)
    for iter_suggestions in (search.iter_totals, search.iter_formulas, search.iter_mappings):
        suggestions += islice(iter_suggestions(determined_names), MAX_SUGGESTIONS_PER_TYPE)
    return suggestions


def suggest_not_applicable(table: Table) -> list[Suggestion]:
    """Suggest only not-applicable conditions, which is much faster than `suggest_rules`."""
    return [
        Suggestion(
            Declaration(table.schema.names[pattern.column], "not_applicable", pattern.condition),
            pattern.evidence,
        )
        for pattern in find_skip_patterns(table)
    ]


def find_product_formula(
    table: Table, columns: Sequence[int], candidate: ProductCandidate, min_agreement: float
) -> tuple[str, Support] | None:
    """Return the formula with the shortest factor that holds. `columns` are the target and its two inputs."""
    unscaled_formula = _PRODUCT_TEMPLATES[candidate.exponent].format(
        *map(quote_name, table.schema.get_names(columns[1:]))
    )
    for digit_count in range(1, 5):
        factor = float(f"{candidate.factor:.{digit_count}g}")
        formula = unscaled_formula if factor == 1 else f"{factor:.10g} * {unscaled_formula}"
        if (support := compute_formula_support(table, columns[0], formula)).agreement >= min_agreement:
            return formula, support
    return None


class _FactorizedColumn(NamedTuple):
    codes: Index
    """Indices into `distinct_values`; -1 for an empty cell."""
    distinct_values: Vector


class _RuleSearch:
    """Searches a sample of a table. `determined_names` are columns to skip, and grow with each suggestion."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._schema = table.schema
        self._is_incomplete = np.asarray(table.missing.any(axis=0))
        columns = select_search_columns(self._is_incomplete)
        self._incomplete_columns: list[int] = columns[self._is_incomplete[columns]].tolist()
        # Blocks of adjacent rows keep the rows of a group together.
        self._sample_rows = sample_blocks(table.shape[0], MAX_SEARCH_ROWS, _SAMPLE_BLOCK_COUNT)
        sample = table.values[np.ix_(self._sample_rows, columns)]
        is_numeric = self._schema.is_numeric[columns]
        self._numeric_columns = columns[is_numeric]
        self._numeric_sample = sample[:, is_numeric][np.random.default_rng(0).permutation(len(sample))]
        self._factorized = {
            column_index: _FactorizedColumn(*pd.factorize(sample[:, position], sort=True))
            for position, column_index in enumerate(columns.tolist())
        }

    def iter_totals(self, determined_names: set[str]) -> Iterator[Suggestion]:
        for total, parts in dict.fromkeys(find_sums(self._numeric_sample)):
            columns = self._numeric_columns[[total, *parts]]
            total_name, *part_names = self._schema.get_names(columns)
            has_constant = any(len(self._factorized[index].distinct_values) <= 1 for index in columns)
            if total_name in determined_names or has_constant or not self._is_incomplete[columns].any():
                continue
            if suggestion := self._verify_rule(Total(total_name, tuple(part_names)), requires_effect=False):
                determined_names.add(total_name)
                yield suggestion

    def iter_formulas(self, determined_names: set[str]) -> Iterator[Suggestion]:
        used_triples: set[frozenset[int]] = set()
        # A relation can be solved for any of its three columns. The derived one usually comes last.
        for candidate in sorted(find_products(self._numeric_sample), reverse=True):
            columns = self._numeric_columns[[candidate.target, candidate.left, candidate.right]].tolist()
            target_name = self._schema.names[columns[0]]
            is_redundant = frozenset(columns) in used_triples or target_name in determined_names
            if is_redundant or not self._is_incomplete[columns].any():
                continue
            if match := find_product_formula(self._table, columns, candidate, MIN_AGREEMENT):
                used_triples.add(frozenset(columns))
                determined_names.add(target_name)
                yield Suggestion(Declaration(target_name, "derived", match[0]), str(match[1]))

    def iter_mappings(self, determined_names: set[str]) -> Iterator[Suggestion]:
        """For each incomplete column, yield its best lookup, or a group within which it rarely changes."""
        key_columns = [index for index in self._factorized if self._is_candidate_key(index)]
        for target in self._incomplete_columns:
            codes, distinct_values = self._factorized[target]
            if self._schema.names[target] in determined_names or len(distinct_values) < 2:
                continue
            values = np.where(codes < 0, np.nan, codes)
            modes_by_key = {
                key: GroupModes.from_values(
                    self._factorized[key].codes, values, len(self._factorized[key].distinct_values)
                )
                for key in key_columns
                if key != target
            }
            supports = {key: modes.support for key, modes in modes_by_key.items()}
            ranked_keys = sorted(
                supports, key=lambda key: (-supports[key].agreement, -supports[key].tested_count)
            )
            candidates = (
                rule
                for key in ranked_keys[:3]
                for rule in self._propose_mappings(target, key, modes_by_key[key])
            )
            if suggestion := next(filter(None, map(self._verify_rule, candidates)), None):
                yield suggestion

    def _propose_mappings(self, target: int, key: int, group_modes: GroupModes) -> Iterator[Rule]:
        target_name, key_name = self._schema.get_names([target, key])
        target_codes, key_codes = self._factorized[target].codes, self._factorized[key].codes
        tested_codes = target_codes[
            (target_codes >= 0) & (key_codes >= 0) & (group_modes.row_counts[key_codes] > 1)
        ]
        # A rule must make far fewer errors than the baseline, which always predicts the overall mode.
        baseline_error_count = len(tested_codes) - np.bincount(tested_codes).max(initial=0)
        if baseline_error_count < MIN_SUPPORT_ROWS:
            return
        support = group_modes.support
        error_count = support.tested_count - support.agreeing_count
        if support.agreement >= MIN_AGREEMENT and error_count <= baseline_error_count / 5:
            is_exact = (group_modes.mode_counts == group_modes.row_counts).all()
            yield Lookup(target_name, (key_name,), 1.0 if is_exact else INEXACT_LOOKUP_AGREEMENT)
        has_contiguous_groups = np.mean(np.diff(key_codes) == 0) >= 0.5
        if (
            error_count <= baseline_error_count / 2
            and len(group_modes.row_counts) >= 5
            and has_contiguous_groups
        ):
            yield Between(target_name, (key_name,))

    def _is_candidate_key(self, column_index: int) -> bool:
        codes, distinct_values = self._factorized[column_index]
        is_integer = self._schema.is_numeric[column_index] and not (distinct_values % 1).any()
        is_discrete = column_index in self._schema.levels or is_integer
        return bool(is_discrete and 1 < len(distinct_values) <= (codes >= 0).sum() - MIN_SUPPORT_ROWS / 2)

    def _verify_rule(self, rule: Rule, requires_effect: bool = True) -> Suggestion | None:
        table = self._table
        bound_rule = bind_rule(rule, table, table)
        support = bound_rule.compute_support()
        if support.agreement < MIN_AGREEMENT or support.tested_count < MIN_SUPPORT_ROWS:
            return None
        implied = bound_rule.compute_implied(lambda index: table.values[:, index])
        deduced_count = sum(
            int((table.missing[:, index] & ~np.isnan(values)).sum()) for index, values in implied.items()
        )
        if deduced_count:
            return Suggestion(
                rule, f"{support} It determines {format_count(deduced_count, 'missing value')}."
            )
        return (
            None
            if requires_effect
            else Suggestion(rule, f"{support} It determines no missing value directly.")
        )
