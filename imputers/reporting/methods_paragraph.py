"""A methods paragraph on the missing values and their imputation, with its references."""

from collections import defaultdict
from importlib.metadata import version
from itertools import chain

from imputers.analysis.comparison import Comparison
from imputers.analysis.predictive_models import has_classes
from imputers.catalog import create_method, methods
from imputers.data.design_summary import describe_design
from imputers.diagnostics.little import LittleTest
from imputers.diagnostics.patterns import Missingness, missingness
from imputers.engine.chained.stopping_rule import MIN_ITERATIONS
from imputers.events.methods import MethodSelected, SelectionReason
from imputers.events.shifts import TrialModelled
from imputers.formatting import format_count, format_list, format_names, format_percent
from imputers.method import Group
from imputers.recipe import Recipe
from imputers.reporting.model_description import (
    MAX_LISTED_NAMES,
    describe_events,
    describe_predictors,
    describe_shift,
)
from imputers.result import Imputation, Traces
from imputers.schema import Kind

LITTLE_1988 = "Little (1988), JASA 83(404), 1198-1202."
RUBIN_1981 = "Rubin (1981), The Annals of Statistics 9(1), 130-134."
RUBIN_1987 = "Rubin (1987), Multiple Imputation for Nonresponse in Surveys."
GNEITING_RAFTERY_2007 = "Gneiting & Raftery (2007), JASA 102(477), 359-378."
VAN_BUUREN_2018 = "van Buuren (2018), Flexible Imputation of Missing Data, 2nd ed."
MODEL_PHRASES = {
    "multilevel": "multilevel models",
    "time_series": "a time-series model",
    "reference_based": "reference-based imputation",
}
"""Replaces the titles that are not noun phrases."""
MAX_NAMES = 6
MAX_LISTED_COUNTS = 20


class MethodsParagraph:
    """`text` cites `references` by number, in order of first citation. A blank line starts each analysis."""

    def __init__(
        self,
        result: Imputation,
        *,
        missingness_summary: Missingness | None = None,
        little: LittleTest | None = None,
        comparison: Comparison | None = None,
    ) -> None:
        self.paragraphs = [""]
        self.references: list[str] = []
        if design := describe_design(result.table):
            self.add_sentences(f"Study design: {_lowercase_initial(design)}")
        self._describe_missingness(missingness_summary or missingness(result.table), little)
        self.add_sentences(*_describe_declarations(result.recipe))
        if result.is_imported:
            self.add_sentences(
                f"Missing values were handled by multiple imputation {self.cite_source(RUBIN_1987)}. The "
                f"{result.m} imputed datasets were made beforehand, and Gaplens {version('gaplens')} read "
                "them from a file that does not record their imputation model."
            )
        elif result.methods:
            self._describe_imputation(result)
        if comparison:
            self._describe_comparison(comparison)

    @property
    def text(self) -> str:
        return "\n\n".join(self.paragraphs)

    def add_sentences(self, *sentences: str) -> None:
        self.paragraphs[-1] = " ".join([self.paragraphs[-1], *sentences]).strip()

    def start_paragraph(self, *sentences: str) -> None:
        self.paragraphs.append(" ".join(sentences))

    def cite_source(self, source: str) -> str:
        if source not in self.references:
            self.references.append(source)
        return f"[{self.references.index(source) + 1}]"

    def _describe_missingness(self, summary: Missingness, little: LittleTest | None) -> None:
        incomplete_row_count = summary.row_count - summary.complete_rows
        if not incomplete_row_count:
            self.add_sentences(
                f"The {format_count(summary.row_count, 'recorded row')} had no missing values."
            )
            return
        counts = [
            f"{summary.column_names[column]} ({summary.missing_counts[column]:,}, "
            f"{format_percent(summary.missing_fractions[column])})"
            for column in summary.incomplete_columns[:MAX_LISTED_COUNTS]
        ]
        separator = ", most often in" if len(counts) < len(summary.incomplete_columns) else ":"
        self.add_sentences(
            f"Of {format_count(summary.row_count, 'row')}, {incomplete_row_count:,} "
            f"({format_percent(incomplete_row_count / summary.row_count)}) had a missing value.",
            f"Values were missing in {len(summary.incomplete_columns):,} of "
            f"{format_count(len(summary.column_names), 'variable')}{separator} {format_list(counts)}.",
        )
        if little:
            p_value = little.p_text if little.p_text.startswith("<") else f"= {little.p_text}"
            resampling = f", by a wild bootstrap of {little.units}" if little.units else ""
            self.add_sentences(
                f"Little's test {self.cite_source(LITTLE_1988)} "
                f"{'rejected' if little.rejected else 'did not reject'} missingness completely at random "
                f"(χ² = {little.statistic:.1f}, df = {little.df}, p {p_value}{resampling})."
            )

    def _describe_imputation(self, result: Imputation) -> None:
        recipe, is_multiple = result.recipe, result.is_stochastic and result.m > 1
        grouping = f", separately for each level of {format_names(recipe.by)}" if recipe.by else ""
        software = f"Gaplens {version('gaplens')}, seed {recipe.seed}"
        if is_multiple:
            self.add_sentences(
                f"Missing values were handled by multiple imputation {self.cite_source(RUBIN_1987)} with "
                f"{result.m} imputed datasets{grouping} ({software}), using {self._cite_models(result)}."
            )
        else:
            self.add_sentences(
                f"Missing values were handled once{grouping} ({software}). Method: "
                f"{self._cite_models(result)}."
            )
        used_methods = [methods()[name] for name in dict.fromkeys(result.methods.values())]
        is_trial = any(isinstance(event, TrialModelled) for event in result.events)
        has_joint_model = not is_trial and any(method.about.group == Group.JOINT for method in used_methods)
        if result.traces or result.shortlists or has_joint_model:
            self.add_sentences(*describe_predictors(result))
        self.add_sentences(*describe_events(result))
        self._describe_compatibility(result)
        if result.traces:
            self._describe_convergence(result.traces, is_count_fixed=recipe.iterations is not None)
        # A trial's event states the assumptions of its model.
        step_names = [step.method for step in recipe.steps if step.method != "reference_based"]
        assumptions = dict.fromkeys(methods()[name].about.assumes for name in step_names)
        self.add_sentences(
            *(f"The imputation assumes that {_lowercase_initial(text)}" for text in assumptions)
        )
        for name, shift in recipe.shifts.items():
            is_category = has_classes(result.table, result.schema.get_index(name))
            self.add_sentences(describe_shift(name, shift, is_category=is_category))
        if result.imputed_count and not is_multiple:
            self.add_sentences(
                "Standard errors from this single imputed dataset omit the uncertainty of the imputation."
            )

    def _describe_compatibility(self, result: Imputation) -> None:
        formula = result.recipe.params.get("formula")
        names = [
            event.column
            for event in result.events
            if isinstance(event, MethodSelected) and event.reason == SelectionReason.ANALYSIS_MODEL
        ]
        if formula and (names or result.recipe.method == "smcfcs"):
            scope = f" of {format_names(dict.fromkeys(names), MAX_LISTED_NAMES)}" if names else ""
            self.add_sentences(f"The draws{scope} were compatible with the analysis model {formula}.")

    def _describe_convergence(self, traces: Traces, *, is_count_fixed: bool) -> None:
        if traces.iteration_count == 1 and len(traces.columns) == 1 and not is_count_fixed:
            self.add_sentences("Only one variable was modelled, so no iterations were needed.")
            return
        duration = (
            f"Chained equations {self.cite_source(VAN_BUUREN_2018)} ran for "
            f"{format_count(traces.iteration_count, 'iteration')}"
        )
        if traces.iteration_count < MIN_ITERATIONS:
            self.add_sentences(f"{duration}, too few to judge convergence.")
            return
        unconverged_names = traces.unconverged_columns
        outcome = (
            f"{format_names(unconverged_names)} had not converged"
            if unconverged_names
            else "all had converged"
        )
        self.add_sentences(
            f"{duration}. Convergence was judged by testing whether each variable's imputed values still "
            f"depended on their earlier values or drifted; {outcome}."
        )

    def _cite_models(self, result: Imputation) -> str:
        columns_by_model = _group_columns_by_model(result)
        phrases = []
        for (title, source), names in columns_by_model.items():
            scope = f" for {format_names(names, MAX_LISTED_NAMES)}" if len(columns_by_model) > 1 else ""
            phrases.append(f"{title} {self.cite_source(source)}{scope}")
        return "; ".join(phrases)

    def _describe_comparison(self, comparison: Comparison) -> None:
        names = [name for name in comparison.method_scores if name in comparison.recipes]
        if len(names) < 2:
            return
        holdout = "on observed values that were held out in the pattern of the missing values"
        match comparison.goal:
            case "prediction":
                criterion = (
                    f"cross-validated prediction of {comparison.target}, with imputation inside each fold"
                )
            case "analysis":
                criterion = f"a proper scoring rule {self.cite_source(GNEITING_RAFTERY_2007)} {holdout}"
            case "closest":
                criterion = f"their error {holdout}"
        self.add_sentences(f"Candidate methods ({', '.join(names)}) were compared by {criterion}.")


def group_columns_by_method(result: Imputation) -> dict[str, list[str]]:
    """Return the names of the incomplete columns that each method handled."""
    columns_by_method = defaultdict(list)
    for column_name, method_name in result.methods.items():
        columns_by_method[method_name].append(column_name)
    return dict(columns_by_method)


def _group_columns_by_model(result: Imputation) -> dict[tuple[str, str], list[str]]:
    """Return the column names of each imputation model, keyed by its title and its source."""
    columns_by_model, schema = defaultdict(list), result.table.schema
    for method_name, column_names in group_columns_by_method(result).items():
        method = create_method(method_name)
        title = MODEL_PHRASES.get(method_name, method.about.title)
        title = title if title.startswith("Bayes") else _lowercase_initial(title)
        for name in column_names:
            column = schema.get_index(name)
            is_nominal = schema.get_kind(column) == Kind.CATEGORY and len(schema.levels[column]) > 2
            # A method's title describes its model for numbers.
            if method.uses_logistic_model(
                has_classes=has_classes(result.table, column), is_nominal=is_nominal
            ):
                columns_by_model["logistic regression with a Bayesian bootstrap", RUBIN_1981].append(name)
            else:
                columns_by_model[title, method.about.source].append(name)
    return columns_by_model


def _describe_declarations(recipe: Recipe) -> list[str]:
    declarations, sentences = recipe.columns, []
    if missing_codes := {name: column.missing for name, column in declarations.items() if column.missing}:
        codes = dict.fromkeys(chain(*missing_codes.values()))
        sentences.append(
            f"Cells coded {format_names(codes)} in {format_names(missing_codes, MAX_NAMES)} were counted as "
            "missing."
        )
    conditions = {
        "Values of {} outside a stated range were counted as missing.": lambda column: (
            column.valid != (None, None)
        ),
        "Where {} did not apply, no value was imputed.": lambda column: column.not_applicable,
        "Missing values of {} were computed from other variables by formula.": lambda column: column.derived,
    }
    for template, condition in conditions.items():
        if names := [name for name, column in declarations.items() if condition(column)]:
            sentences.append(template.format(format_names(names, MAX_NAMES)))
    if recipe.rules:
        sentences.append(
            f"Values that follow from {format_count(len(recipe.rules), 'stated rule')} were deduced first."
        )
    return sentences


def _lowercase_initial(text: str) -> str:
    return text[0].lower() + text[1:]
