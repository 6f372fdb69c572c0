"""Project files: a zip archive of the data, recipe, imputed values and a manifest, with no pickles."""

import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from imputers import limits
from imputers.data.table import Table
from imputers.engine.api import adapt_imputation, prepare_table, run
from imputers.engine.stored_result import HEADER_NAME, Members, decode_result, encode_result
from imputers.engine.unstacking import UnstackedSource
from imputers.errors import GaplensError, InvalidParameterError, ReadError
from imputers.events import Event, Progress
from imputers.events.engine import (
    PackageVersionsChanged,
    SavedRecipeFailed,
    SavedResultDiffers,
    VersionChange,
)
from imputers.io.file_source import FileSource
from imputers.io.reading import read
from imputers.io.writing import write_atomically
from imputers.recipe import Goal, Recipe
from imputers.result import Imputation
from imputers.schema import DetectionKind

VERSION = 2
SUFFIX = ".gaplens"
_TRACKED_PACKAGES = ("gaplens", "numpy", "scipy", "numba", "scikit-learn")
"""The packages whose version may change an imputed value."""
_REMEDY = "Use another copy of the project, or upload the original table again."


class StoredAnalysis(msgspec.Struct, frozen=True):
    """An analysis as the name of its class and the values of its fields."""

    type: str
    settings: dict[str, Any]


class ProjectState(msgspec.Struct, frozen=True, kw_only=True):
    """The user's choices that the recipe does not hold. An answer that changes the table is in the recipe."""

    dismissed_questions: tuple[str, ...] = ()
    """The identifiers of the questions that were answered without a change."""
    is_selection_automatic: bool = True
    """Whether the recipe is the recommended one, and not one that the user selected."""
    analyses: tuple[StoredAnalysis, ...] = ()
    page_settings: dict[str, Any] = {}


class _ManifestHeader(msgspec.Struct):
    """The fields that every version of project.json has."""

    format: Literal["gaplens-project"]
    version: int


class _Manifest(_ManifestHeader):
    file_name: str
    sha256: str
    goal: Goal
    target: str | None
    versions: dict[str, str]
    result_fingerprint: str | None = msgspec.field(name="fills")
    """None if the project was saved before imputation."""
    state: ProjectState = msgspec.field(default_factory=ProjectState)


@dataclass(frozen=True, eq=False)
class Project:
    """The contents of a project file."""

    table: Table
    recipe: Recipe
    goal: Goal
    target: str | None
    """The column to predict, if the goal is prediction."""
    result: Imputation | None = None
    """The saved result. A version 1 project has no imputed values, so its recipe is run."""
    events: tuple[Event, ...] = ()
    """Why the cells differ, or may differ, from those that were saved."""
    state: ProjectState = field(default_factory=ProjectState)


def save_project(
    work: Imputation | Table,
    path: str | os.PathLike[str],
    recipe: Recipe | None = None,
    goal: Goal = "analysis",
    target: str | None = None,
    state: ProjectState | None = None,
) -> None:
    """Save a result, or a table with the recipe so far, as one file.

    Parameters
    ----------
    work : Imputation or Table
        The table must have been read from a file.
    path : path-like
    recipe : Recipe, optional
        The settings to save with a Table. An Imputation is saved with its own recipe.
    goal : {"analysis", "closest", "prediction"}
    target : str, optional
        The column to predict, if `goal` is "prediction".
    state : ProjectState, optional
        The dismissed questions, the selection and the analyses.

    Examples
    --------
    >>> import pathlib, tempfile, imputers
    >>> result = imputers.impute(imputers.read(b"a,b\\n1,2\\n,3\\n5,4\\n"), "mean")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     imputers.save_project(result, path := pathlib.Path(directory, "work.gaplens"))
    ...     path.exists()
    True
    """
    result, table = (work, work.table) if isinstance(work, Imputation) else (None, work)
    source = table.source
    is_unstacked = isinstance(source, UnstackedSource)
    if isinstance(source, UnstackedSource):
        source = source.stacked_table.source
    if not isinstance(source, FileSource):
        raise InvalidParameterError(
            "A project holds the original file, and this table has none. Use imputers.read."
        )
    if result:
        recipe = result.recipe
    else:
        recipe = (recipe or Recipe()).replace(
            read=source.options, columns=table.user_declarations, detect=table.detection.kinds
        )
    manifest = _Manifest(
        format="gaplens-project",
        version=VERSION,
        file_name=source.name,
        sha256=source.digest,
        goal=goal,
        target=target,
        versions=_get_package_versions(),
        result_fingerprint=_compute_fingerprint(result) if result else None,
        state=state or ProjectState(),
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("project.json", msgspec.json.format(msgspec.json.encode(manifest)))
        archive.writestr("recipe.json", recipe.to_json())
        archive.writestr("data", source.data)
        # The imputed values of a stacked file are in the file itself.
        for name, content in (
            encode_result(result).items() if result and not (is_unstacked and result.is_imported) else ()
        ):
            archive.writestr(name, content)
    write_atomically(buffer.getvalue(), path)


def open_project(file: str | os.PathLike[str] | bytes, progress: Progress | None = None) -> Project:
    """Read a project's table and result. If it has no stored values, run its recipe and verify the cells.

    Parameters
    ----------
    file : path-like or bytes
    progress : callable, optional
        Called with the completed fraction and a description of the current step.

    Returns
    -------
    Project
        Its `events` report cells that differ from those saved, or a recipe that no longer runs.

    Examples
    --------
    >>> import pathlib, tempfile, imputers
    >>> result = imputers.impute(imputers.read(b"a,b\\n1,2\\n,3\\n5,4\\n"), "mean")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     imputers.save_project(result, path := pathlib.Path(directory, "work.gaplens"))
    ...     imputers.open_project(path).result.completed()["a"].tolist()
    [1.0, 3.0, 5.0]
    """
    manifest, recipe, members = _read_archive(file)
    data = members["data"]
    table = read(
        data, name=manifest.file_name, options=recipe.read, columns=recipe.columns, detect=recipe.detect
    )
    table = table.apply_recipe(recipe)
    project = Project(table, recipe, manifest.goal, manifest.target, state=manifest.state)
    if HEADER_NAME in members and (stored_result := _restore_result(members, table, recipe)):
        return replace(project, table=stored_result.table, result=stored_result)
    current_versions = _get_package_versions()
    changes = tuple(
        VersionChange(package, saved_version, current_versions[package])
        for package, saved_version in manifest.versions.items()
        if current_versions.get(package, saved_version) != saved_version
    )
    if manifest.result_fingerprint is None:
        return replace(project, events=(PackageVersionsChanged(changes),)) if changes else project
    try:
        result = run(table, recipe, progress=progress)
    except GaplensError as error:
        return replace(project, events=(SavedRecipeFailed(str(error)),))
    is_reproduced = _compute_fingerprint(result) == manifest.result_fingerprint
    return replace(project, result=result, events=() if is_reproduced else (SavedResultDiffers(changes),))


def _restore_result(members: Members, table: Table, recipe: Recipe) -> Imputation | None:
    """Return the stored result, or None if the table is now parsed into other cells."""
    limits.enforce_limit(limits.IMPUTATIONS, recipe.m)
    if recipe.detected and table.complete_detection().detection.facts != recipe.detected.facts:
        # The detectors have changed since the project was saved.
        detection = replace(
            table.detection, recorded=recipe.detected.facts, recorded_only_kinds=tuple(DetectionKind)
        )
        table = table.replace_detection(detection)
    try:
        result = decode_result(
            members, prepare_table(table, recipe.replace(detected=None, record=recipe.record)), recipe
        )
    except GaplensError:
        raise
    except ValueError, KeyError, IndexError:
        raise ReadError(
            f"The project is damaged: its imputed values do not match its table. {_REMEDY}"
        ) from None
    return replace(result, adapter=adapt_imputation) if result else None


def _read_archive(file: str | os.PathLike[str] | bytes) -> tuple[_Manifest, Recipe, Members]:
    try:
        content = file if isinstance(file, bytes) else Path(file).read_bytes()
    except OSError as error:
        raise ReadError(f"'{file!s}' cannot be opened: {error.strerror}. Check the path.") from None
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            limits.enforce_unpacked_size(sum(member.file_size for member in archive.infolist()), len(content))
            manifest = _parse_manifest(_read_member(archive, "project.json"))
            recipe = Recipe.from_json(_read_member(archive, "recipe.json"))
            members = {name: _read_member(archive, name) for name in archive.namelist()}
            data = members["data"]
    except GaplensError:
        raise
    except zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError, OverflowError:
        raise ReadError(f"This is not a Gaplens project, or it is damaged. {_REMEDY}") from None
    if hashlib.sha256(data).hexdigest() != manifest.sha256:
        raise ReadError(f"The project is damaged: its table does not match the saved checksum. {_REMEDY}")
    return manifest, recipe, members


def _parse_manifest(content: bytes) -> _Manifest:
    if (version := msgspec.json.decode(content, type=_ManifestHeader).version) > VERSION:
        raise ReadError(
            f"The project has format version {version}, and this Gaplens reads up to version {VERSION}. "
            "Upgrade Gaplens to open it."
        )
    return msgspec.json.decode(content, type=_Manifest)


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Decompress at most the member's declared size, which zipfile guarantees only for these two methods."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _get_package_versions() -> dict[str, str]:
    distributions = {name: next(iter(metadata.distributions(name=name)), None) for name in _TRACKED_PACKAGES}
    return {name: distribution.version for name, distribution in distributions.items() if distribution}


def _compute_fingerprint(result: Imputation) -> str:
    """Hash the imputed values in single precision, because the last digits differ between processors."""
    digest = hashlib.sha256(result.missing_index.flat_indices.astype("<i8").tobytes())
    for imputed_vector in result.imputed_values:
        digest.update(np.nan_to_num(imputed_vector, nan=-np.inf, neginf=-np.inf).astype("<f4").tobytes())
    return digest.hexdigest()
