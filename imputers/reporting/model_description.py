"""Sentences on the imputation model, made from the recipe and the events of a run."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from imputers.events import Event, compatibility, constraints, engine, multilevel, series, shifts, structure
from imputers.formatting import format_count, format_list, format_names, format_number
from imputers.recipe import Shift
from imputers.result import Imputation

MAX_LISTED_NAMES = 100
MAX_PREDICTOR_SETS = 10
MAX_EVENT_SENTENCES = 25
_COLUMNS = "\0"
"""Marks the position of the column names in a sentence."""


def describe_predictors(result: Imputation) -> Iterator[str]:
    schema = result.table.schema
    sparse_names = {
        event.column for event in result.events if isinstance(event, engine.SparsePredictorExcluded)
    }
    # A grouping column enters through the separate model of each group, and a cluster through its effects.
    excluded_names = {
        *sparse_names,
        *result.recipe.by,
        *schema.get_names(result.table.structure.cluster_columns),
    }
    default_names = [
        name for name in schema.get_names(np.flatnonzero(schema.is_predictor)) if name not in excluded_names
    ]
    yield f"The variables offered as predictors were {format_names(default_names, MAX_LISTED_NAMES)}."

    groups = defaultdict(list)
    for name in result.methods:
        column = schema.get_index(name) if name in schema else None
        if column is None:
            continue
        declared_names = schema.get_column(column).predictors
        offered_names = [
            other for other in (default_names if declared_names is None else declared_names) if other != name
        ]
        if declared_names is not None:
            groups[
                (
                    f"The predictors specified for {_COLUMNS} were "
                    f"{format_names(offered_names, MAX_LISTED_NAMES) or 'none'}."
                )
            ].append(name)
        if column in result.shortlists:
            selected_names = schema.get_names(result.shortlists[column])
            if set(offered_names) - set(selected_names):
                groups[
                    (
                        f"Automatic selection for {_COLUMNS} kept "
                        f"{format_names(selected_names, MAX_LISTED_NAMES) or 'none'}."
                    )
                ].append(name)
    yield from _fill_sentences(groups, MAX_PREDICTOR_SETS)


def describe_events(result: Imputation) -> Iterator[str]:
    """Describe the codes, the study design, the nonlinear terms and the constraints of the model."""
    groups: dict[str, list[str]] = defaultdict(list)
    for event in result.events:
        if sentence := _describe_event(event):
            groups[sentence] += [event.column] if event.column else []
    yield from _fill_sentences(groups, MAX_EVENT_SENTENCES)


def describe_shift(name: str, shift: Shift, *, is_category: bool) -> str:
    scope = f"'{name}'" + (f" where {shift.where}" if shift.where else "")
    change = f"{'raised' if shift.add > 0 else 'lowered'} by {format_number(abs(shift.add))}"
    if is_category:
        level = "each higher level" if shift.level is None else f"'{shift.level}'"
        action = f"the log-odds of {level} in the imputed values of {scope} were {change}"
    else:
        changes = [f"multiplied by {format_number(shift.scale)}"] * (shift.scale != 1) + [change] * bool(
            shift.add
        )
        action = f"the imputed values of {scope} were {format_list(changes) or 'not changed'}"
    return f"After imputation, to depart from missingness at random, {action}."


def _fill_sentences(groups: dict[str, list[str]], max_count: int) -> Iterator[str]:
    for sentence, names in list(groups.items())[:max_count]:
        yield sentence.replace(_COLUMNS, format_names(dict.fromkeys(names), MAX_LISTED_NAMES), 1)
    if len(groups) > max_count:
        yield f"The imputation's events list {len(groups) - max_count:,} more such settings."


def _describe_event(event: Event) -> str | None:
    match event:
        case structure.AbsentRowsAdded(row_count=row_count):
            return (
                f"The imputed datasets have {format_count(row_count, 'added row')}, for the visits or time "
                "steps that were absent."
            )
        case structure.AbsentRowsIgnored():
            return "Visits or time steps that had no row were not imputed."
        case constraints.MissingCodeDetected():
            return f"Missing-value codes were detected in {_COLUMNS}, and counted as missing."
        case constraints.NotApplicableDetected() | constraints.NotApplicableCodeDetected():
            return f"Values of {_COLUMNS} that were detected as not applicable were not imputed."
        case constraints.ConstraintDetected():
            return f"Imputed values of {_COLUMNS} kept the constraints that held in the observed rows."
        case constraints.OutliersExcluded():
            return f"Outliers of {_COLUMNS} were left out of the imputation models."
        case constraints.CensoredValuesImputed():
            return f"Censored values of {_COLUMNS} were imputed within their limits, by Tobit regression."
        case compatibility.TermsFound(term_names=names):
            return (
                f"The model of {_COLUMNS} included {format_names(names)}, which a search for interactions "
                "and curves had found."
            )
        case multilevel.MixedModelUsed(cluster_names=names):
            serial = ", serially correlated residuals" * event.has_serial_correlation
            return (
                f"A {'probit' if event.is_probit else 'linear'} mixed model imputed {_COLUMNS}, with random "
                f"intercepts for {format_names(names)}{serial} and the predictors' cluster means."
            )
        case multilevel.RandomSlopeUsed(predictor_name=name):
            return f"The model of {_COLUMNS} had a random slope on '{name}'."
        case multilevel.VisitModelsUsed(cluster_name=cluster, time_name=time):
            return (
                f"One regression for each '{time}' imputed {_COLUMNS}, with the other visits of the same "
                f"'{cluster}' as predictors."
            )
        case multilevel.ClusterValuesImputed(cluster_name=name):
            return f"One value of {_COLUMNS} was imputed for each '{name}'."
        case multilevel.ClusterValuesDeduced(cluster_name=name):
            return f"Where possible, {_COLUMNS} was copied from another row of the same '{name}'."
        case multilevel.ClusterContextUsed(cluster_name=name):
            return f"The means within each '{name}' were also predictors."
        case multilevel.StructureIgnored(method_name=method, cluster_name=name):
            return f"The method {method} ignored the clustering by '{name}'."
        case multilevel.SurvivalPredictorsUsed(duration_name=duration, event_name=indicator):
            return (
                f"The event indicator '{indicator}' and the Nelson-Aalen cumulative hazard of '{duration}' "
                "were predictors."
            )
        case multilevel.SurveyPredictorsUsed(column_names=names):
            return f"The survey design entered the imputation model through {format_names(names)}."
        case series.SeriesModelled(time_column=time, periods=periods):
            order = "the rows" if time is None else f"'{time}'"
            seasons = (
                (f"seasonal periods of {format_list(f'{period:,.5g}' for period in periods)} steps")
                if periods
                else "no seasonal period"
            )
            return f"The series was modelled in the order of {order}, with {seasons}."
        case shifts.TrialModelled(strategy=strategy, arm_column=arm, baseline_column=baseline):
            interaction = f", visit by '{baseline}'" if baseline else ""
            return (
                f"The model of {_COLUMNS} was multivariate normal, with visit by '{arm}'{interaction} and "
                "an unstructured covariance. Intermittent values were taken to be missing at random; after "
                f"dropout, the assumption was {strategy}."
            )
    return None
