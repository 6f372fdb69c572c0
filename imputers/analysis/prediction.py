"""Cross-validated prediction of a target under each way of handling missing values.

Every model, the imputer included, is fitted on a fold's training rows, and the imputer never sees the target.
Every candidate predicts the same test rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
lazy from sklearn.metrics import roc_auc_score

from imputers.analysis.holdout.masking import get_row_budget, select_rows
from imputers.analysis.holdout.scoring import Score
from imputers.analysis.prediction_target import adapt_recipe, get_predictor_mask, mask_target
from imputers.analysis.prediction_target import exclude_target as exclude_target
from imputers.analysis.predictive_models import MAX_FEATURES, Target, fit_boosted, fit_linear, select_features
from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.encoding import Encoding
from imputers.engine.fitted import fit
from imputers.errors import ImputationError
from imputers.events import Progress
from imputers.formatting import format_names
from imputers.recipe import Recipe
from imputers.result import Imputation
from imputers.rule_types import Rule
from imputers.rules.application import apply_rules
from imputers.schema import Schema

FOLD_COUNT = 5
MAX_ROWS = 2500
DROP_ROWS, DROP_COLUMNS, NO_IMPUTATION = BASELINES = ("drop rows", "drop columns", "no imputation")
MODEL_TITLES = {
    "linear": "linear",
    "linear_flags": "linear with missing indicators",
    "linear_down_weighted": "linear, down-weighted",
    "boosted": "boosted trees",
    "boosted_flags": "boosted trees with missing indicators",
}


def gap_weights(data: TableLike) -> pd.Series:
    """Return each column's observed fraction, as a weight for its standardised values.

    Parameters
    ----------
    data : Table, DataFrame or array

    Returns
    -------
    Series
        Indexed by column name. A penalised model shrinks a column with a smaller weight more.

    Examples
    --------
    >>> import pandas as pd
    >>> gap_weights(pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5], "y": [2.5, None, 1.5, 0.5]})).to_dict()
    {'x': 1.0, 'y': 0.75}
    """
    table = as_table(data)
    return pd.Series(1 - table.missing.mean(axis=0), index=table.schema.names, name="weight")


@dataclass(frozen=True, eq=False)
class PredictionScore(Score):
    """The score of a candidate's best model, and that of each of its models."""

    by_model: dict[str, Score] = field(default_factory=dict)


def get_comparable_scores(method_score: Score, baseline_score: Score) -> tuple[str, Score, Score]:
    """Return a type of model that both candidates have, the method's best, and each one's score under it.

    Comparing each candidate's best model would credit imputation with the advantage of another model.
    """
    assert isinstance(method_score, PredictionScore) and isinstance(baseline_score, PredictionScore)
    model_scores = [
        (model_type, score)
        for model, score in method_score.by_model.items()
        if (model_type := model.partition("_")[0]) in baseline_score.by_model
    ]
    model_type, score = max(model_scores, key=lambda item: item[1].value)
    return model_type, score, baseline_score.by_model[model_type]


class CrossValidation:
    """Scores recipes and baselines on the same folds of a row sample."""

    def __init__(self, table: Table, target_name: str, seed: int, rules: Sequence[Rule] = ()) -> None:
        self._full_table = table
        self._rules = adapt_recipe(table, Recipe(rules=tuple(rules)), target_name).rules
        self._target_name = target_name
        self._target = Target.from_table(table, target_name, get_row_budget(table.shape[1], MAX_ROWS), seed)
        self._folds = self._target.assign_folds(FOLD_COUNT, seed)
        self._table = mask_target(table, target_name, self._target.rows)
        self._predictors = np.flatnonzero(get_predictor_mask(self._table, target_name))
        if not self._table.missing[:, self._predictors].any():
            raise ImputationError(
                f"The predictors of '{target_name}' have no missing values in the scored rows, so every "
                "method would score the same. Choose another target or another goal."
            )
        mean_predictions = np.empty_like(self._target.outcomes)
        for train_mask in self._folds != np.arange(FOLD_COUNT)[:, None]:
            mean_predictions[~train_mask] = self._target.outcomes[train_mask].mean(axis=0)
        self._chance_losses = self._compute_losses(mean_predictions)
        self.notes = self._format_notes(table)

    def score_recipe(self, recipe: Recipe, progress: Progress) -> Score:
        recipe = adapt_recipe(self._full_table, recipe, self._target_name)
        predictions = {model: np.empty_like(self._target.outcomes) for model in MODEL_TITLES}
        for train_mask, columns in self._iterate_folds(progress):
            result = fit(select_rows(self._table, np.flatnonzero(train_mask)), recipe).fill(self._table)
            if result.source_rows is not None:
                raise ImputationError(
                    f"It drops or repeats rows, and every test row needs a prediction. See '{DROP_ROWS}'."
                )
            x, feature_weights = self._build_features(result, columns, train_mask)
            missing_mask = self._table.missing[:, columns]
            flagged_x = np.column_stack([x, missing_mask[:, missing_mask[train_mask].any(axis=0)]])
            train_y = self._target.outcomes[train_mask]
            models = {
                "linear": (fit_linear(x[train_mask], train_y), x),
                "linear_flags": (fit_linear(flagged_x[train_mask], train_y), flagged_x),
                "linear_down_weighted": (fit_linear(x[train_mask], train_y, feature_weights), x),
                "boosted": (fit_boosted(x[train_mask], train_y), x),
                "boosted_flags": (fit_boosted(flagged_x[train_mask], train_y), flagged_x),
            }
            for model, (predict, features) in models.items():
                predictions[model][~train_mask] = predict(features[~train_mask])
        return self._score_predictions(predictions)

    def score_baseline(self, name: str, progress: Progress) -> Score:
        """Score one of `BASELINES`. The linear model replaces a missing test value with the mean."""
        fitters = {"boosted": fit_boosted} | ({} if name == NO_IMPUTATION else {"linear": fit_linear})
        predictions = {model: np.empty_like(self._target.outcomes) for model in fitters}
        for train_mask, columns in self._iterate_folds(progress):
            training_table = select_rows(self._table, np.flatnonzero(train_mask))
            deduced_table = apply_rules(self._table, self._rules, training_table).table
            missing_mask, fit_mask = deduced_table.missing[:, columns], train_mask
            if name == DROP_COLUMNS:
                columns = columns[~missing_mask[train_mask].any(axis=0)]
            elif name == DROP_ROWS:
                fit_mask = train_mask & ~missing_mask.any(axis=1)
                if fit_mask.sum() < FOLD_COUNT:
                    raise ImputationError(f"A fold has fewer than {FOLD_COUNT} complete cases to train on.")
            x, _ = _encode_columns(deduced_table.values, self._table.schema, columns, fit_mask)
            for model, fit_model in fitters.items():
                predict = fit_model(x[fit_mask], self._target.outcomes[fit_mask])
                predictions[model][~train_mask] = predict(x[~train_mask])
        return self._score_predictions(predictions)

    def _format_notes(self, full_table: Table) -> tuple[str, ...]:
        observed_count = int(np.count_nonzero(~np.isnan(full_table.values[:, self._target.column])))
        sampling = f"a random {len(self._folds):,} of the" if len(self._folds) < observed_count else "the"
        schema = full_table.schema
        withheld_names = schema.get_names(np.flatnonzero(self._table.schema.roles != schema.roles))
        notes = [
            f"{FOLD_COUNT}-fold cross-validation on {sampling} {observed_count:,} rows that have "
            f"'{self._target_name}'. Each imputer was fitted inside each fold, without "
            f"{format_names(withheld_names or [self._target_name])} or any rule that involves it.",
            "A candidate's score is that of its best model, but a baseline's verdict compares one type of "
            "model. Dropping rows applies to the training rows only: every candidate predicts the same "
            "test rows.",
        ]
        if self._target.clusters is not None:
            notes.append("Each cluster lies within one fold, so the scores are for new clusters.")
        if len(self._predictors) > MAX_FEATURES:
            notes.append(
                f"In each fold, the models used the {MAX_FEATURES} columns most correlated with the target."
            )
        return tuple(notes)

    def _iterate_folds(self, progress: Progress) -> Iterator[tuple[Mask, Index]]:
        """Yield each fold's training mask, and the columns that its models use."""
        for fold in range(FOLD_COUNT):
            progress(fold / FOLD_COUNT, f"fold {fold + 1} of {FOLD_COUNT}")
            train_mask = self._folds != fold
            train_values = self._table.values[train_mask]
            columns = self._predictors[~np.isnan(train_values[:, self._predictors]).all(axis=0)]
            yield train_mask, select_features(train_values, self._target.outcomes[train_mask], columns)

    def _build_features(self, result: Imputation, columns: Index, train_mask: Mask) -> tuple[Matrix, Vector]:
        """Encode the imputed dataset. Also return each feature's observed fraction in the training rows."""
        retained_columns = np.setdiff1d(columns, result.dropped_columns)
        x, source_column = _encode_columns(
            result.get_completed_values(), result.schema, retained_columns, train_mask
        )
        weights = 1 - self._table.missing[train_mask].mean(axis=0)[source_column]
        if result.added_columns is not None and result.added_columns.shape[1]:
            x = np.column_stack([x, pd.get_dummies(result.added_columns).to_numpy(float)])
        return x, np.append(weights, np.ones(x.shape[1] - len(weights)))

    def _compute_losses(self, predictions: Matrix) -> Vector:
        return ((predictions - self._target.outcomes) ** 2).sum(axis=1)

    def _score_predictions(self, predictions: dict[str, Matrix]) -> Score:
        """Return the best model's skill: R-squared, or the Brier skill score."""
        chance_loss = self._chance_losses.sum()
        losses = {model: self._compute_losses(values) for model, values in predictions.items()}
        skills = {model: float(1 - row_losses.sum() / chance_loss) for model, row_losses in losses.items()}
        best_model = max(skills, key=skills.__getitem__)
        by_model = {
            model: Score(skill, ((1 - skill) * self._chance_losses - losses[model]) / chance_loss)
            for model, skill in skills.items()
        }
        metrics: dict[str, float | str] = {
            "model": MODEL_TITLES[best_model],
            **self._compute_classification_metrics(predictions[best_model]),
            **{model: skills.get(model, np.nan) for model in MODEL_TITLES},
        }
        return PredictionScore(skills[best_model], by_model[best_model].influence, metrics, by_model=by_model)

    def _compute_classification_metrics(self, probabilities: Matrix) -> dict[str, float]:
        """Return the accuracy and the mean one-versus-rest AUC; nothing for regression."""
        outcomes = self._target.outcomes
        if outcomes.shape[1] == 1:
            return {}
        is_correct = probabilities.argmax(axis=1) == outcomes.argmax(axis=1)
        # Each fold has its own model, so probabilities from different folds cannot be ranked together.
        auc_values = [
            roc_auc_score(outcomes[test_mask, class_index], probabilities[test_mask, class_index])
            for test_mask in self._folds == np.arange(FOLD_COUNT)[:, None]
            for class_index in np.flatnonzero(np.ptp(outcomes[test_mask], axis=0))
        ]
        return {"accuracy": float(is_correct.mean()), "auc": float(np.mean(auc_values))}


def _encode_columns(values: Matrix, schema: Schema, columns: Index, train_mask: Mask) -> tuple[Matrix, Index]:
    """Encode all rows with the training rows' scaling. Also return each feature's source column."""
    encoding = Encoding.fit(values[train_mask], schema, columns, include_reference_level=True)
    return encoding.encode(values), encoding.source_column
