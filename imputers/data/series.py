"""Conversion of a pandas Series to stored values, and of imputed values back to the Series' dtype."""

from decimal import Decimal

import numpy as np
import pandas as pd
from pandas.api import types

from imputers.arrays import Index, Mask, Vector
from imputers.data.kind_inference import (
    MAX_EXACT_INTEGER,
    find_out_of_range,
    infer_key_kind,
    infer_label_kind,
    is_key_name,
    sort_levels,
)
from imputers.data.table import decode_column
from imputers.errors import InvalidParameterError
from imputers.schema import SECONDS_PER_DAY, UNDECLARED, Column, Kind, Schema, format_label


def format_labels(series: pd.Series) -> pd.Series:
    return series.astype(object).map(format_label, na_action="ignore")


def find_declared_missing_rows(series: pd.Series, declaration: Column) -> Index:
    """Return the rows that hold a declared missing-value code, or a number outside the valid range."""
    mask = np.zeros(len(series), dtype=bool)
    codes = pd.Series(declaration.missing, dtype=object)
    if declaration.missing and _infer_kind_from_dtype(series.dropna()) == Kind.DATE:
        date_codes = pd.to_datetime(codes, errors="coerce", format="mixed", utc=True).dropna()
        mask |= pd.to_datetime(series, utc=True).isin(date_codes).to_numpy(bool)
    elif declaration.missing:
        numeric_codes = pd.to_numeric(codes, errors="coerce").dropna()
        if types.is_float_dtype(series):
            mask |= series.isin(numeric_codes.astype(series.dtype)).to_numpy(bool)
        else:
            labels = [*declaration.missing, *map(format_label, numeric_codes.tolist())]
            mask |= format_labels(series).isin(labels).to_numpy()
    if declaration.valid != UNDECLARED.valid:
        numbers = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
        mask |= find_out_of_range(numbers, declaration)
    return np.flatnonzero(mask)


def encode_series(
    series: pd.Series, declared_missing_rows: Index, declaration: Column, name: str, infers_keys: bool
) -> tuple[Vector, Kind, pd.Index | None]:
    """Return a column's stored values, its kind, and its levels if it has any."""
    observed_mask = series.notna().to_numpy(copy=True)
    observed_mask[declared_missing_rows] = False
    observed_rows = np.flatnonzero(observed_mask)
    observed = series.iloc[observed_rows].infer_objects()
    kind = declaration.kind or _infer_kind_from_dtype(observed)
    if infers_keys and kind == Kind.NUMBER and not declaration.kind and is_key_name(name):
        kind = infer_key_kind(name, *np.unique(observed.to_numpy(float), return_counts=True)) or kind
    values = np.full(len(series), np.nan)
    try:
        if kind == Kind.NUMBER:
            values[observed_rows] = observed.astype(float)
            return values, kind, None
        if kind == Kind.DATE:
            timestamps = pd.to_datetime(observed.to_numpy(), format=declaration.date_format, utc=True)
            values[observed_rows] = pd.DatetimeIndex(timestamps).as_unit("us").asi8 / 1e6
            return values, kind, None
    except (ValueError, TypeError) as error:
        raise InvalidParameterError(
            f"'{name}' cannot be read as {kind}s: {error}. "
            "Declare such cells missing, or give the column another kind."
        ) from None
    try:
        labels = pd.Categorical(observed)
    except TypeError, NotImplementedError:  # lists and records, which can only be passed through
        labels, kind = pd.Categorical(format_labels(observed)), Kind.TEXT
    levels, values[observed_rows] = sort_levels(labels.categories, labels.codes, declaration)
    observed_levels = labels.categories[np.bincount(labels.codes, minlength=len(labels.categories)) > 0]
    return values, kind or infer_label_kind(observed_levels, len(observed)), levels


def _infer_kind_from_dtype(observed: pd.Series) -> Kind | None:
    """Return None for labels, whose kind depends on how many are distinct."""
    if isinstance(observed.dtype, pd.CategoricalDtype):
        return Kind.ORDERED if observed.dtype.ordered else None
    value_type = types.infer_dtype(observed)
    is_integer = value_type == "integer" and len(observed)
    if is_integer and max(int(observed.max()), -int(observed.min())) >= MAX_EXACT_INTEGER:
        return Kind.IDENTIFIER
    if value_type in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return Kind.NUMBER
    if value_type in ("datetime64", "datetime", "date"):
        return Kind.DATE
    return Kind.IDENTIFIER if value_type.startswith(("timedelta", "complex")) else None


def restore_series(
    series: pd.Series,
    values: Vector,
    schema: Schema,
    column: int,
    declaration: Column,
    added_rows: Mask | None,
) -> pd.Series:
    """Return `series` with its missing cells set from `values`. The dtype widens only if it must."""
    empty_mask = series.isna().to_numpy()
    replace_mask = empty_mask & ~np.isnan(values)
    replace_mask[find_declared_missing_rows(series, declaration)] = True
    if added_rows is not None:
        replace_mask |= added_rows
    if not replace_mask.any():
        return series
    observed_mask = ~replace_mask & ~empty_mask
    imputed_values = values[replace_mask]
    if schema.kinds[column] == Kind.DATE:
        resolution = 1 if (values[observed_mask] % SECONDS_PER_DAY).any() else SECONDS_PER_DAY
        imputed_values = np.rint(imputed_values / resolution) * resolution
    codes, distinct_values = pd.factorize(imputed_values, use_na_sentinel=False)
    if column in schema.levels:
        labels = np.append(schema.levels[column].to_numpy(object), np.array([None]))
        replacements = pd.Series(labels[np.nan_to_num(distinct_values, nan=-1).astype(np.intp)], dtype=object)
    else:
        replacements = pd.Series(decode_column(distinct_values, schema, column))
    value_type = types.infer_dtype(series[observed_mask] if series.dtype == object else series)
    series, replacements = _cast_to_common_dtype(series, replacements, schema.get_kind(column), value_type)
    series = series.copy()
    series.iloc[np.flatnonzero(replace_mask)] = replacements.array.take(codes)
    return series


def _cast_to_common_dtype(
    series: pd.Series, replacements: pd.Series, kind: Kind, value_type: str
) -> tuple[pd.Series, pd.Series]:
    is_nullable = not isinstance(series.dtype, np.dtype)
    if isinstance(series.dtype, pd.CategoricalDtype):
        new_levels = pd.Index(replacements.dropna().unique()).difference(series.cat.categories, sort=False)
        series = series.cat.add_categories(new_levels) if len(new_levels) else series
        series = series.cat.as_unordered() if kind == Kind.CATEGORY else series
    elif kind == Kind.DATE and series.dtype.kind == "M" and value_type != "date" and series.dt.tz:
        replacements = replacements.dt.tz_localize("UTC").dt.tz_convert(series.dt.tz)
    elif value_type == "date" and not is_nullable:
        replacements = replacements.dt.date
    elif value_type == "decimal":
        series = series.astype(object)
        replacements = replacements.map(lambda value: Decimal(str(value)), na_action="ignore")
    elif series.dtype.kind in "iub" and not is_nullable and replacements.isna().any():
        series = series.astype(float if kind == Kind.NUMBER else object)
    elif series.dtype.kind in "iub" and kind == Kind.NUMBER:
        numbers, dtype_range = replacements.dropna(), (0, 1)
        if series.dtype.kind != "b":
            dtype_info = np.iinfo(getattr(series.dtype, "numpy_dtype", series.dtype))
            dtype_range = (dtype_info.min, dtype_info.max)
        if not (numbers.between(*dtype_range) & (numbers % 1 == 0)).all():
            series = series.astype("Float64" if is_nullable else float)
    elif (value_type == "string" and kind in (Kind.NUMBER, Kind.DATE)) or (
        series.dtype.kind == "b" and not replacements.dropna().map(types.is_bool).all()
    ):
        series = series.astype(object)
    try:
        return series, replacements.astype(series.dtype)
    except ValueError, TypeError, NotImplementedError:
        return series.astype(object), replacements.astype(object)
