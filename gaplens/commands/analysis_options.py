"""The options that specify an analysis, which `pool` and `report` share."""

import argparse
from typing import Any

from gaplens.commands.output import report_progress
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.models.correlations import Correlations
from imputers.models.descriptives import Descriptives
from imputers.models.families import GAUSSIAN
from imputers.models.kaplan_meier import KaplanMeier
from imputers.models.marginal_means import ADJUSTMENTS, MarginalMeans
from imputers.models.pooling import Analysis
from imputers.models.regression import Regression
from imputers.models.regression_models import MODELS
from imputers.recipe import Recipe
from imputers.workflows.analysis_run import SensitivityRequest
lazy from imputers.analysis.trial import TRIAL_IMPUTATION_COUNT, TrialAnalysis, analyse_trial

ESTIMANDS = ("formula", "survival", "describe", "correlate")
REQUIRED_OPTIONS = {
    "family": ("formula",),
    "cluster": ("formula",),
    "test": ("formula",),
    "reference": ("formula",),
    "means": ("formula",),
    "adjustment": ("means",),
    "times": ("survival",),
    **dict.fromkeys(("level", "shift_where", "amounts", "term", "against"), ("shift",)),
    **dict.fromkeys(("where", "robust", "unweighted", "shift"), ESTIMANDS),
}
"""Maps an option to the options without one of which it has no effect."""


def add_analysis_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options, and return their group. The command adds its own `--group`."""
    estimands = parser.add_argument_group("what to estimate (one or more of these)")
    estimands.add_argument(
        "--formula",
        metavar="F",
        help="a regression, such as 'y ~ x + z', 'y ~ x + (1 | school)' or 'Surv(years, died) ~ age'",
    )
    estimands.add_argument("--survival", nargs=2, metavar=("DURATION", "EVENT"), help="Kaplan-Meier curves")
    estimands.add_argument("--describe", nargs="+", metavar="COLUMN", help="means and proportions")
    estimands.add_argument("--correlate", nargs="+", metavar="COLUMN", help="correlations")
    estimands.add_argument(
        "--trial",
        nargs=3,
        metavar=("OUTCOME", "ARM", "REFERENCE"),
        help="a trial's effect at the last visit, under MAR and each reference-based assumption",
    )

    group = parser.add_argument_group("analysis")
    group.add_argument("--family", metavar="F", help=f"{', '.join(MODELS)} (default: {GAUSSIAN.name})")
    group.add_argument("--reference", metavar="LEVEL", help="the baseline of a multinomial or binary outcome")
    group.add_argument("--where", metavar="CONDITION", help="analyse only these rows, such as 'week == 12'")
    group.add_argument(
        "--robust",
        action=argparse.BooleanOptionalAction,
        help=(
            "robust or model-based standard errors (default: robust for clusters, series and overdispersion)"
        ),
    )
    group.add_argument("--cluster", metavar="COLUMN", help="cluster-robust standard errors, by this column")
    group.add_argument(
        "--unweighted", action="store_true", default=None, help="ignore sampling weights and strata"
    )
    group.add_argument("--test", nargs="+", metavar="TERM", help="test these terms jointly")
    group.add_argument("--means", nargs="+", metavar="COLUMN", help="marginal means by these predictors")
    group.add_argument(
        "--adjustment", choices=ADJUSTMENTS, help="for the contrasts of --means (default: tukey)"
    )
    group.add_argument("--times", nargs="+", type=float, metavar="T", help="when to tabulate --survival")
    group.add_argument(
        "--shift",
        action="append",
        metavar="COLUMN",
        help=(
            "shift this column's imputed values, and find tipping points; repeat it to shift several together"
        ),
    )
    group.add_argument("--level", help="with --shift of a category: the level whose odds are shifted")
    group.add_argument("--shift-where", metavar="CONDITION", help="shift only these rows, such as one arm")
    group.add_argument(
        "--amounts",
        nargs="+",
        action="extend",
        type=_parse_amounts,
        metavar="D",
        help="the shifts to try, such as -2 2.5 or --amounts=-2,2.5",
    )
    group.add_argument("--term", help="the term whose tipping point is sought (default: every main term)")
    group.add_argument(
        "--against", type=float, metavar="VALUE", help="what it is compared with (default: no effect)"
    )
    return group


def _parse_amounts(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers; got '{text}'") from None


def build_sensitivity_fields(args: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of an `AnalysisRequest` that the shift options set."""
    if args.shift is None:
        return {}
    column, *other_columns = args.shift
    amounts = args.amounts and tuple(amount for part in args.amounts for amount in part)
    request = SensitivityRequest(
        column, args.level, amounts=amounts, where=args.shift_where, other_columns=tuple(other_columns)
    )
    return {"sensitivity": request, "sensitivity_term": args.term, "null_value": args.against}


def run_trial_analysis(args: argparse.Namespace, table: Table, recipe: Recipe) -> TrialAnalysis | None:
    if args.trial is None:
        return None
    outcome, arm, reference = args.trial
    m = args.m or TRIAL_IMPUTATION_COUNT
    return analyse_trial(table, outcome, arm, reference, m=m, seed=recipe.seed, progress=report_progress)


def build_analyses(args: argparse.Namespace) -> list[Analysis]:
    """Return the analyses that the options specify, in the order of ESTIMANDS. `--shift` takes the first."""
    for option, required_options in REQUIRED_OPTIONS.items():
        if getattr(args, option) is not None and all(
            getattr(args, name) is None for name in required_options
        ):
            alternatives = " or ".join(f"--{name}" for name in required_options)
            raise InvalidParameterError(f"--{option.replace('_', '-')} requires {alternatives}.")
    shared = {"robust": args.robust, "where": args.where, "weighted": not args.unweighted}
    family = args.family or GAUSSIAN.name
    analyses: list[Analysis] = []
    if args.means:
        if args.test or args.reference is not None:
            raise InvalidParameterError("--means tests every term, and takes neither --test nor --reference.")
        adjustment = args.adjustment or MarginalMeans.adjustment
        analyses.append(
            MarginalMeans(args.formula, args.means, family, adjustment, cluster=args.cluster, **shared)
        )
    elif args.formula is not None:
        options = {"cluster": args.cluster, "joint": args.test or (), "reference": args.reference}
        analyses.append(Regression(args.formula, family, **options, **shared))
    if args.survival:
        duration, event = args.survival
        analyses.append(KaplanMeier(duration, event, args.group, args.times or (), **shared))
    if args.describe:
        analyses.append(Descriptives(args.describe, args.group, **shared))
    if args.correlate:
        analyses.append(Correlations(args.correlate, **shared))
    return analyses
