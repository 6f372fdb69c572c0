"""A scikit-learn transformer for any method that keeps the rows."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from imputers.arrays import Mask
from imputers.catalog import create_method
from imputers.data.foreign_frames import convert_from_pandas, convert_to_pandas, is_foreign_frame
from imputers.engine.api import build_recipe
from imputers.engine.fitted import fit
from imputers.errors import InvalidParameterError
from imputers.events.constraints import CheckboxDetected
from imputers.recipe import Recipe
from imputers.result import Imputation
from imputers.schema import Kind

ENGINE_PARAMS = ("iterations", "plausible", "by", "columns", "rules", "per_column", "detect", "constrained")
NOT_APPLICABLE_LABEL = "not applicable"


class Imputer(TransformerMixin, BaseEstimator):
    """Impute missing values with models that are fitted to the training rows only.

    `transform` returns the type that it is given: a pandas or Polars DataFrame, an Arrow table or an array.
    Most estimators reject NaN, so a cell that is not applicable, or is the blank of a checkbox, becomes 0 in
    a numeric column and "not applicable" in a text column. It is never imputed.

    Parameters
    ----------
    method : str
        The name of a method that keeps the rows.
    params : dict, optional
        The method's settings, and any of `iterations`, `plausible`, `by`, `columns`, `rules`,
        `per_column` and `detect`, as `impute` takes them.
    random_state : int, RandomState or None
        The seed. None gives different draws on each `fit`.
    keep_not_applicable : bool
        Whether `transform` leaves not-applicable cells empty, as `impute` and `fill` do.

    Attributes
    ----------
    events_ : tuple of Event
        The choices, fallbacks and adjustments of the last `fit`. `fill` gives the events for new rows.

    Examples
    --------
    >>> import numpy as np
    >>> from imputers import Imputer
    >>> Imputer("mean").fit([[1.0], [3.0]]).transform([[np.nan]])
    array([[2.]])
    """

    def __init__(
        self,
        method: str = "knn",
        params: dict[str, Any] | None = None,
        random_state: Any = 0,
        keep_not_applicable: bool = False,
    ) -> None:
        self.method = method
        self.params = params
        self.random_state = random_state
        self.keep_not_applicable = keep_not_applicable

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit a model for each column of `X`. `y` is ignored, so that it cannot leak into imputed values."""
        frame = self._validate_frame(X, reset=True)
        recipe = self._build_recipe()
        for step in recipe.steps:
            if not create_method(step.method, step.params).keeps_rows:
                raise InvalidParameterError(
                    f"{step.method} changes the rows, which a transformer must not do. "
                    "Call imputers.impute before the pipeline, or choose a method that keeps the rows."
                )
        self.fitted_ = fit(frame, recipe)
        self.events_ = self.fitted_.events
        return self

    def fill(self, X: Any) -> Imputation:
        """Impute `X` as `transform` does, and return the result with its events and cell origins."""
        check_is_fitted(self)
        return self.fitted_.fill(self._validate_frame(X, reset=False))

    def transform(self, X: Any) -> Any:
        """Return `X` with its missing values imputed."""
        result = self.fill(X)
        completed = result.completed()
        if not self.keep_not_applicable:
            self._encode_not_applicable_cells(completed, result)
        if not (isinstance(X, pd.DataFrame) or is_foreign_frame(X)):
            return completed.to_numpy()
        completed = completed.set_axis(self.get_feature_names_out(), axis=1)
        return completed if isinstance(X, pd.DataFrame) else convert_from_pandas(completed, X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns, including any that the method adds."""
        check_is_fitted(self)
        input_names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renames = dict(zip(self.fitted_.schema.names, input_names, strict=False))
        renames = {f"{old}_was_missing": f"{new}_was_missing" for old, new in renames.items()} | renames
        return np.array([renames.get(name, name) for name in self.fitted_.columns], dtype=object)

    def _encode_not_applicable_cells(self, completed: pd.DataFrame, result: Imputation) -> None:
        """Write a constant to the empty not-applicable cells of `completed`, in the training columns."""
        schema, (rows, columns) = self.fitted_.schema, result.missing_index.get_coordinates()
        checkbox_columns = schema.get_indices(
            str(event.column) for event in self.events_ if isinstance(event, CheckboxDetected)
        )
        is_encoded = result.not_applicable_mask | np.isin(columns, checkbox_columns)
        is_encoded &= np.isnan(result.imputed_values[0]) & (schema.kinds[columns] != Kind.DATE)
        for column in np.intersect1d(columns[is_encoded], result.retained_columns).tolist():
            position = int(result.retained_columns.searchsorted(column))
            row_mask = np.isin(np.arange(len(completed)), rows[is_encoded & (columns == column)])
            completed.isetitem(
                position, _write_constant(completed.iloc[:, position], row_mask, schema.levels.get(column))
            )

    def _build_recipe(self) -> Recipe:
        method_params = dict(self.params or {})
        engine_params = {name: method_params.pop(name) for name in ENGINE_PARAMS if name in method_params}
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        return build_recipe(self.method, method_params, seed=seed, **engine_params)

    def _validate_frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Return `X` as a DataFrame with the training columns, in the training order."""
        if is_foreign_frame(X):
            X = convert_to_pandas(X)
        if not isinstance(X, pd.DataFrame):
            values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
            return pd.DataFrame(values, columns=None if reset else list(self.fitted_.schema.names))
        has_names = hasattr(self, "feature_names_in_")
        if not reset and has_names and set(self.feature_names_in_) <= set(X.columns):
            X = X[list(self.feature_names_in_)]
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X if reset or has_names else X.set_axis(list(self.fitted_.schema.names), axis=1)


def _write_constant(series: pd.Series, row_mask: Mask, training_levels: pd.Index | None) -> pd.Series:
    """The training column decides the constant, since an empty column of new rows can have any dtype."""
    level_type = "" if training_levels is None else training_levels.inferred_type
    constant = {"string": NOT_APPLICABLE_LABEL, "boolean": False}.get(level_type, 0)
    if isinstance(series.dtype, pd.CategoricalDtype):
        if constant not in series.cat.categories:
            series = series.cat.add_categories([constant])
    elif series.isna().all():
        return pd.Series(constant, index=series.index).where(row_mask)
    return series.mask(row_mask, constant)
