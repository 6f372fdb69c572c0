"""The methods text of a pooled analysis."""

from dataclasses import dataclass

from imputers.analysis.pooled_comparison import COMPLETE_CASE_LABEL, PooledComparison
from imputers.analysis.sensitivity import SensitivityCurve
from imputers.formatting import format_count
from imputers.models.pooling import PooledResult
from imputers.reporting.disclosure_control import suppress_analysis
from imputers.reporting.methods_paragraph import RUBIN_1987, MethodsParagraph

BARNARD_RUBIN_1999 = "Barnard & Rubin (1999), Biometrika 86(4), 948-955."
D1_SOURCE = "Li, Raghunathan & Rubin (1991), JASA 86(416), 1065-1073."
VON_HIPPEL_2020 = "von Hippel (2020), Sociological Methods & Research 49(3), 699-718."
D2_SOURCE = "Li, Meng, Raghunathan & Rubin (1991), Statistica Sinica 1(1), 65-92."


@dataclass(frozen=True, eq=False)
class ReportedAnalysis:
    pooled_comparison: PooledComparison
    sensitivity_curve: SensitivityCurve | None = None

    def suppress_small_counts(self) -> ReportedAnalysis:
        return ReportedAnalysis(*suppress_analysis(self.pooled_comparison, self.sensitivity_curve))


def describe_analysis(
    paragraph: MethodsParagraph,
    pooled_comparison: PooledComparison,
    sensitivity_curve: SensitivityCurve | None = None,
) -> MethodsParagraph:
    """Append the analysis, its pooling and its sensitivity analysis to `paragraph`, and return it."""
    pooled = pooled_comparison.pooled
    citations = "".join(f" {paragraph.cite_source(source)}" for source in pooled.sources)
    if BARNARD_RUBIN_1999 in paragraph.references:
        pooling = "pooled in the same way"
    else:
        pooling = (
            f"combined by Rubin's rules {paragraph.cite_source(RUBIN_1987)} with small-sample degrees of "
            f"freedom {paragraph.cite_source(BARNARD_RUBIN_1999)}"
        )
    paragraph.start_paragraph(f"{pooled.description}{citations}, and the estimates were {pooling}.")
    if len(pooled.chi_square_tests) < len(pooled.tests):
        paragraph.add_sentences(
            "Several estimates were tested together by a pooled Wald test "
            f"{paragraph.cite_source(D1_SOURCE)}."
        )
    if pooled.chi_square_tests:
        paragraph.add_sentences(
            f"Chi-square statistics were pooled by the D2 rule {paragraph.cite_source(D2_SOURCE)}."
        )
    if pooled.assumption_tests:
        paragraph.add_sentences(
            "Proportional hazards were checked by pooling the scores of a trend in each coefficient over "
            "time."
        )
    sample_size = format_count(pooled.row_count, "row")
    complete_case_fit = pooled_comparison.fits.get(COMPLETE_CASE_LABEL)
    if complete_case_fit and complete_case_fit.row_count < pooled.row_count:
        sample_size += f", and was repeated on the {complete_case_fit.row_count:,} complete cases"
    paragraph.add_sentences(f"The analysis used {sample_size}.", *pooled.notes)
    if pooled_comparison.missing_counts:
        _describe_imputation_count(paragraph, pooled)
    if sensitivity_curve:
        paragraph.add_sentences(
            f"As a sensitivity analysis (delta adjustment {paragraph.cite_source(RUBIN_1987)}), "
            f"{sensitivity_curve.adjustment.subject} were adjusted after imputation by each of "
            f"{format_count(len(sensitivity_curve.table) - 1, 'amount')}.",
            sensitivity_curve.verdict,
        )
    return paragraph


def _describe_imputation_count(paragraph: MethodsParagraph, pooled: PooledResult) -> None:
    table = pooled.table.drop(index=list(pooled.separated_terms))
    table = table[table["between"] > 0]
    if table.empty:
        return
    relative_error = (table["mc_error"] / table["std_error"]).max()
    needed_count = pooled.imputations_needed
    verdict = (
        "were enough" if pooled.m >= needed_count else f"were fewer than the {needed_count:,} that are needed"
    )
    paragraph.add_sentences(
        f"The fraction of missing information was at most {table['fmi'].max():.0%}, and the Monte Carlo "
        f"error at most {relative_error:.0%} of a standard error.",
        f"The {pooled.m} imputed datasets {verdict} for standard errors to be reproducible to about 5% "
        f"{paragraph.cite_source(VON_HIPPEL_2020)}.",
    )
