from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from imputers.arrays import Index, Vector
from imputers.catalog._model_terms import (
    FAMILY_DOC,
    FamilyName,
    get_formula_columns,
    get_nonlinear_inputs,
    varies_within_clusters,
)
from imputers.catalog._nonlinearity_screen import NonlinearityScreen
from imputers.catalog._structure_dispatch import select_structure_methods
from imputers.catalog._term_search import FoundModel, find_models
from imputers.catalog._tree_selection import find_tree_candidates, select_tree_methods
from imputers.catalog.bayes import BayesianRegression
from imputers.catalog.pmm import MeanMatching
from imputers.catalog.residual import DONORS_DOC, FLEXIBLE_DOC, LocalResidual
from imputers.catalog.time_series import select_series_methods
from imputers.design import DerivedFeatures
from imputers.encoding import Encoding
from imputers.events.compatibility import TermsFound
from imputers.events.methods import MethodSelected, SelectionReason
from imputers.method import About, Block, ColumnModel, Group, Method, param, register
from imputers.schema import Kind
lazy from imputers.catalog._features.formula_terms import create_term_features
lazy from imputers.catalog.cart import Cart
lazy from imputers.catalog.smcfcs import ModelCompatible
lazy from imputers.models.formula import parse_formula

MIN_POINT_MASS_FRACTION = 0.25
MIN_POINT_MASS_RATIO = 6
"""A value that is this many times as frequent as every other value is a point mass."""
MAX_DISCRETE_VALUES = 20
MAX_COUNT_TAIL_FRACTION = 0.03

type Selection = tuple[ColumnModel, SelectionReason]


@register("auto")
@dataclass(frozen=True, kw_only=True)
class Auto(LocalResidual):
    """Select, for each column, a stochastic method that suits its distribution."""

    about: ClassVar[About] = About(
        title="Automatic",
        group=Group.RECOMMENDED,
        categories="Draws a level by its probability under a logistic regression with drawn parameters.",
        assumes="The observed columns explain why values are missing (MAR).",
        variance="Preserves variance, skew and correlations, and gives valid pooled intervals.",
        use="The default, and the first choice for analysis.",
        source="Morris, White & Royston (2014), BMC Medical Research Methodology 14, 75.",
        copies_values=True,
    )
    is_default: ClassVar[bool] = True
    is_adaptive: ClassVar[bool] = True
    uses_level_effects: ClassVar[bool] = True

    donors: int = param(20, low=1, doc=DONORS_DOC)
    flexible: bool = param(True, doc=FLEXIBLE_DOC)
    trees: bool = param(
        True, doc="Use decision trees for a column if they predict its held-out values better."
    )
    find_terms: bool = param(
        True, doc="Search the data for strong interactions and curves, and preserve them."
    )
    balance: bool = param(True, doc="When m = 1, select among draws so that their sampling errors cancel.")
    formula: str = param(
        "", doc="A regression to be compatible with, such as y ~ x * group. Pooling sets it when needed."
    )
    family: FamilyName = param("gaussian", doc=FAMILY_DOC)  # noqa: RUF009 (a string)

    @property
    def balances_iterations(self) -> bool:
        return self.balance

    @property
    def analysis_formula(self) -> str | None:
        return self.formula if self.formula.strip() else None

    def select_column_methods(self, block: Block) -> Mapping[int, Method]:
        series_methods = select_series_methods(block)
        if structure_methods := select_structure_methods(block):
            return {**structure_methods, **self._select_clustered_predictors(block), **series_methods}
        block = replace(block, targets=np.setdiff1d(block.targets, list(series_methods)))
        selections, incomplete_columns = {}, []
        for column in block.targets.tolist():
            values = block.values[:, column]
            observed_values = values[~np.isnan(values)]
            selections[column] = self.select_method(observed_values, block.schema.get_kind(column))
            if len(observed_values) < len(values):
                incomplete_columns.append(column)
        model_columns = get_formula_columns(self.analysis_formula, block.schema)
        overrides: dict[int, Selection] = {}
        for column in model_columns & selections.keys():
            overrides[column] = (
                ModelCompatible(formula=self.formula, family=self.family),
                SelectionReason.ANALYSIS_MODEL,
            )
        if (self.find_terms or self.trees) and (screen := NonlinearityScreen.from_block(block)):
            for model in self._find_models(block, screen, model_columns):
                method = ModelCompatible(formula=model.format_formula(block.schema))
                for column in model.columns & screen.targets:
                    overrides.setdefault(column, (method, SelectionReason.FOUND_TERMS))
            if self.trees and (tree_columns := find_tree_candidates(screen) - overrides.keys()):
                candidates = {
                    column: _list_tree_candidates(selections[column][0]) for column in sorted(tree_columns)
                }
                for column, tree_method in select_tree_methods(screen, block.schema, candidates).items():
                    overrides[column] = tree_method, SelectionReason.TREE_SCORE
        selections |= overrides
        for column in incomplete_columns:
            block.record_event(MethodSelected(selections[column][0].name, selections[column][1]), column)
        return series_methods | {column: method for column, (method, _) in selections.items()}

    def _select_clustered_predictors(self, block: Block) -> dict[int, Method]:
        """In a clustered table, only a row-level input of a nonlinear term needs compatible draws."""
        methods: dict[int, Method] = {}
        for text, family in reversed(self._list_formulas(block)):
            for column in get_nonlinear_inputs(text, block.schema).intersection(block.targets.tolist()):
                if varies_within_clusters(block.values[:, column], block.structure):
                    methods[column] = ModelCompatible(formula=text, family=family)
        for column, method in methods.items():
            reason = (
                SelectionReason.ANALYSIS_MODEL
                if method.analysis_formula == self.formula
                else SelectionReason.FOUND_TERMS
            )
            block.record_event(MethodSelected(method.name, reason), column)
        return methods

    def _list_formulas(self, block: Block) -> list[tuple[str, FamilyName]]:
        """Return the analysis's formula and family, if any, and then those that the data show."""
        formulas = [(self.formula, self.family)] if self.analysis_formula else []
        if self.find_terms and (screen := NonlinearityScreen.from_block(block)):
            models = self._find_models(
                block, screen, get_formula_columns(self.analysis_formula, block.schema)
            )
            formulas += [(model.format_formula(block.schema), "gaussian") for model in models]
        return formulas

    def create_derived_features(self, block: Block, encoding: Encoding) -> Sequence[DerivedFeatures]:
        """Give the terms of each formula to the columns that `smcfcs` does not impute."""
        schema, targets = block.schema, frozenset(block.targets.tolist())
        if select_structure_methods(block):
            formula_texts = [text for text, _ in self._list_formulas(block)]
        else:
            formula_texts = [self.formula] if self.analysis_formula else []
            targets -= get_formula_columns(self.analysis_formula, schema)
        return [
            features
            for text in (formula_texts if targets else ())
            for features in create_term_features(block, parse_formula(text, schema), targets)
        ]

    def _find_models(
        self, block: Block, screen: NonlinearityScreen, model_columns: set[int]
    ) -> list[FoundModel]:
        """Return and log the models that the data show, apart from those within the analysis's columns."""
        models = find_models(screen, block.schema) if self.find_terms else []
        models = [
            model
            for model in models
            if model.outcome not in model_columns
            and (model.columns & screen.targets) - model_columns
            # The methods for structured tables model time themselves.
            and model.columns.isdisjoint(block.structure.columns)
            # The rows of a cluster are no independent evidence on a cluster-level outcome.
            and varies_within_clusters(block.values[:, model.outcome], block.structure)
        ]
        for model in models:
            block.record_event(TermsFound(model.format_terms(block.schema)), model.outcome)
        return models

    def select_method(self, observed_values: Vector, kind: Kind) -> Selection:
        """Select a method from one column's marginal distribution."""
        values, counts = np.unique(observed_values, return_counts=True)
        if kind in (Kind.CATEGORY, Kind.ORDERED) or len(values) == 2:
            return BayesianRegression(), SelectionReason.CATEGORICAL
        if len(values) > 2 and _has_point_mass(values, counts):
            return MeanMatching(), SelectionReason.POINT_MASS
        is_discrete = 2 < len(values) <= min(MAX_DISCRETE_VALUES, len(observed_values) / 3)
        if is_discrete and not _is_count(values, counts):
            return MeanMatching(), SelectionReason.FEW_DISTINCT_VALUES
        return LocalResidual(donors=self.donors, flexible=self.flexible), SelectionReason.NUMERIC


def _list_tree_candidates(method: ColumnModel) -> list[ColumnModel]:
    """Return `method`, then the tree methods that suit the same kind of column."""
    if isinstance(method, LocalResidual):
        return [method, LocalResidual(trees=True), Cart()]
    return [method, Cart()]


def _has_point_mass(values: Vector, counts: Index) -> bool:
    """The many zeros of a count of rare events are not a point mass: the ones and twos follow smoothly."""
    second_count, mode_count = np.sort(counts)[-2:]
    if mode_count <= max(MIN_POINT_MASS_FRACTION * counts.sum(), 2):
        return False
    if mode_count > MIN_POINT_MASS_RATIO * second_count:
        return True
    return bool(2 * mode_count > counts.sum() and not _is_count(values, counts))


def _is_count(values: Vector, counts: Index) -> bool:
    """Whether `values` are consecutive integers, apart from a sparse tail."""
    follows_skip = np.diff(values) > 1
    has_sparse_tail = counts[1:][follows_skip].sum() <= MAX_COUNT_TAIL_FRACTION * counts.sum()
    return not (values % 1).any() and bool(has_sparse_tail)
