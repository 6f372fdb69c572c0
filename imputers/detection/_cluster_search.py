"""Searches a table for its cluster columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from imputers.arrays import Index, Vector
from imputers.detection import _name_hints as hints
from imputers.detection._design_candidates import SCREENING_ROWS, STRONG_Z_SCORE, Candidates
from imputers.detection._design_statistics import (
    MAX_SAMPLE_ROWS,
    GroupedSample,
    count_distinct,
    sample_lowest_values,
    sample_rows,
)
from imputers.detection._time_search import TimeSearch

MIN_CLUSTER_COUNT = 8
"""With fewer groups, indicator variables model a column as well as random effects do."""
MIN_UNNAMED_CLUSTER_COUNT = 12
"""More than the points of a rating scale."""
MANY_CLUSTERS = 30
MAX_UNNAMED_CLUSTER_SIZE = 200
"""Larger groups with no other evidence are the levels of a class label."""
MAX_AMBIGUOUS_CLUSTER_SIZE = 35
WEAK_Z_SCORE = 2.5
MIN_ROUGHNESS_Z_SCORE = 3.0
MIN_INTRACLASS_CORRELATION = 0.03


class Verdict(IntEnum):
    REJECTED = 0
    AMBIGUOUS = 1
    CLEAR = 2


@dataclass(frozen=True)
class ClusterEvidence:
    column: int
    verdict: Verdict
    group_count: int = 0
    """In the sample."""
    correlation: float = 0.0
    """The largest intraclass correlation of another column."""
    has_name_hint: bool = False


class ClusterSearch:
    def __init__(self, candidates: Candidates) -> None:
        self._candidates, self._values, self._schema = candidates, candidates.values, candidates.schema

    def _sample_clusters(self, column: int) -> Index:
        """Return random rows if the groups are large, and otherwise whole groups."""
        values = self._values[:, column]
        rows = self._candidates.random_rows[~np.isnan(values[self._candidates.random_rows])]
        if len(values) <= MAX_SAMPLE_ROWS or 8 * count_distinct(values[rows]) <= len(rows):
            return rows
        rows = sample_lowest_values(values)
        return rows[sample_rows(len(rows))]

    def assess_clusters(self) -> list[ClusterEvidence]:
        """Return the columns that may be clusters, the best supported first."""
        assessed = [
            self._assess_cluster(column)
            for column in self._candidates.code_columns
            if self._may_be_code(column)
        ]
        return sorted(
            (evidence for evidence in assessed if evidence.verdict),
            key=lambda evidence: (evidence.verdict, evidence.has_name_hint, evidence.group_count),
            reverse=True,
        )

    def _may_be_code(self, column: int) -> bool:
        """Reject a column with few values, and numbers with the peaked distribution of a measurement."""
        sample = self._values[self._candidates.screening_rows, column]
        sample = np.sort(sample[~np.isnan(sample)])
        distinct_values = sample[np.r_[True, sample[1:] != sample[:-1]]]
        if len(distinct_values) < MIN_CLUSTER_COUNT:
            return False
        if not self._schema.is_numeric[column] or hints.is_cluster_name(self._schema.names[column]):
            return True
        head = self._values[:SCREENING_ROWS, column]
        return bool(
            sample[0] >= 0
            and (np.mean(head[1:] == head[:-1]) > 0.3 or _has_flat_distribution(sample, distinct_values))
        )

    def _assess_cluster(self, column: int) -> ClusterEvidence:
        name, rows = self._schema.names[column], self._sample_clusters(column)
        evidence_columns = self._candidates.get_evidence_columns([column])
        sample = GroupedSample.from_keys(
            self._values[rows, column], self._candidates.take_values(rows, evidence_columns)
        )
        sizes, has_hint = sample.sizes, hints.is_cluster_name(name)
        repeated_fraction = sizes[sizes > 1].sum() / len(rows)
        if (
            len(sizes) < MIN_CLUSTER_COUNT
            or repeated_fraction < (0.3 if has_hint else 0.6)
            or sizes.max() > 0.4 * len(rows)
            or not sample.is_varying.any()  # duplicated rows
        ):
            return ClusterEvidence(column, Verdict.REJECTED)
        z_scores, correlations = sample.test_group_effects()
        constant_columns = sample.find_constant_columns()
        if has_hint or _is_numbered_in_order(sample):
            is_correlated = z_scores > WEAK_Z_SCORE
        else:
            is_correlated = (z_scores > STRONG_Z_SCORE) & (correlations > MIN_INTRACLASS_CORRELATION)
        if has_hint:
            is_clear = (
                is_correlated.any()
                or len(constant_columns)
                or TimeSearch(self._candidates).has_visits(column)
            )
            verdict = Verdict.CLEAR if is_clear else Verdict.AMBIGUOUS
        else:
            verdict = self._judge_unnamed_cluster(
                column, sample, np.flatnonzero(is_correlated), constant_columns
            )
        return ClusterEvidence(column, verdict, len(sizes), float(correlations.max()), has_hint)

    def _judge_unnamed_cluster(
        self, column: int, sample: GroupedSample, correlated_columns: Index, constant_columns: Index
    ) -> Verdict:
        group_count, is_number = len(sample.labels), self._schema.is_numeric[column]
        # An integer or a label with one value per group is a recoding, and not a property of the groups.
        constant_columns = np.array(
            [other for other in constant_columns if not _is_recoding(sample, other)], dtype=np.intp
        )
        related_columns = [*correlated_columns, *constant_columns]
        if is_number:
            min_z_score = 1.0 if _is_numbered_in_order(sample) else MIN_ROUGHNESS_Z_SCORE
            related_columns = [
                other for other in related_columns if sample.has_rough_means(other, min_z_score)
            ]
        if not related_columns:
            return Verdict.REJECTED
        has_constant = np.isin(constant_columns, related_columns).any()
        if TimeSearch(self._candidates).has_visits(column):
            return Verdict.CLEAR
        if group_count < MIN_UNNAMED_CLUSTER_COUNT:
            return Verdict.REJECTED
        if hints.is_label_name(self._schema.names[column]):
            # Many classes that each have their own properties are a school's classes.
            return Verdict.CLEAR if has_constant and group_count >= MANY_CLUSTERS else Verdict.REJECTED
        has_small_groups = len(self._values) <= MAX_UNNAMED_CLUSTER_SIZE * group_count or (
            len(self._values) > MAX_SAMPLE_ROWS and group_count > MAX_UNNAMED_CLUSTER_SIZE / 2
        )
        if is_number:
            are_codes = np.ptp(sample.labels) < 1.1 * group_count or sample.labels[0] >= 1000
            return Verdict.CLEAR if has_constant or sample.is_contiguous or are_codes else Verdict.REJECTED
        has_numbered_labels = all(
            any(map(str.isdigit, str(level))) for level in self._schema.levels[column][:20]
        )
        has_layout = has_constant or sample.is_contiguous or has_numbered_labels
        if has_small_groups and (group_count >= MANY_CLUSTERS or has_layout):
            return Verdict.CLEAR
        return (
            Verdict.AMBIGUOUS
            if len(self._values) <= MAX_AMBIGUOUS_CLUSTER_SIZE * group_count
            else Verdict.REJECTED
        )

    def find_second_level(self, cluster: int, assessed: Sequence[ClusterEvidence]) -> int | None:
        """Return a column whose clusters contain those of `cluster`, or lie within them."""
        for evidence in assessed:
            if evidence.column == cluster:
                continue
            for inner, outer in ((cluster, evidence.column), (evidence.column, cluster)):
                if (
                    self._is_nested(inner, outer)
                    and not self._is_nested(outer, inner)
                    and self._are_both_levels(inner, outer)
                ):
                    return evidence.column
        return next(
            (
                column
                for column in self._candidates.code_columns
                if column > cluster and self._is_numbered_within(column, cluster)
            ),
            None,
        )

    def _is_nested(self, inner: int, outer: int) -> bool:
        rows = self._sample_clusters(inner)
        rows = rows[~np.isnan(self._values[rows, outer])]
        return count_distinct(self._candidates.get_keys(rows, [inner, outer])) == count_distinct(
            self._values[rows, inner]
        )

    def _are_both_levels(self, inner: int, outer: int) -> bool:
        """Test `outer` on the means of the inner clusters, since any property of those groups them too."""
        names = self._schema.get_names([inner, outer])
        if all(map(hints.is_cluster_name, names)):
            return True
        rows = self._sample_clusters(inner)
        rows = rows[~np.isnan(self._values[rows, outer])]
        inner_sample = GroupedSample.from_keys(
            self._values[rows, inner],
            self._candidates.take_values(rows, self._candidates.get_evidence_columns([inner, outer])),
        )
        outer_values = np.empty(len(inner_sample.labels))
        outer_values[inner_sample.codes] = self._values[rows, outer]
        sample = GroupedSample.from_keys(
            outer_values, np.where(inner_sample.counts > 0, inner_sample.means, np.nan)
        )
        is_code = (
            not self._schema.is_numeric[outer] or hints.is_cluster_name(names[1]) or sample.is_contiguous
        )
        return bool(is_code and (sample.test_group_effects()[0] > STRONG_Z_SCORE).any())

    def _is_numbered_within(self, inner: int, outer: int) -> bool:
        """Test a column such as 'pupil 1, 2, 3 of each school' for effects beyond those of `outer`."""
        if not hints.is_cluster_name(self._schema.names[inner]):
            return False
        rows = self._sample_clusters(outer)
        outer_sample = GroupedSample.from_keys(
            self._values[rows, outer],
            self._candidates.take_values(rows, self._candidates.get_evidence_columns([inner, outer])),
        )
        sample = GroupedSample.from_keys(
            self._candidates.get_keys(rows, [outer, inner]),
            outer_sample.residuals[:, outer_sample.is_varying],
        )
        return bool(
            1.5 * len(sample.labels) < len(rows) and (sample.test_group_effects()[0] > STRONG_Z_SCORE).any()
        )


def _has_flat_distribution(sorted_sample: Vector, distinct_values: Vector) -> bool:
    """Return whether the lowest, middle and highest codes are about equally frequent."""
    ranks = distinct_values.searchsorted(sorted_sample)
    fifths = ranks * 5 // len(distinct_values)
    mean_sizes = np.bincount(fifths) / np.bincount(
        np.arange(len(distinct_values)) * 5 // len(distinct_values)
    )
    # With few groups, a fifth holds too few of them to average out unequal sizes.
    return bool(mean_sizes.max() <= (2 if len(distinct_values) >= MANY_CLUSTERS else 3) * mean_sizes.min())


def _is_numbered_in_order(sample: GroupedSample) -> bool:
    """Return whether the groups are adjacent and numbered consecutively from 0, 1, 101 or the like."""
    labels, sizes = sample.labels, sample.sizes
    is_serial = labels[0] % 100 <= 1 and np.ptp(labels) + 1 == len(labels) >= MIN_UNNAMED_CLUSTER_COUNT
    return bool(is_serial and sample.is_contiguous and sizes.std() < 0.6 * sizes.mean())


def _is_recoding(sample: GroupedSample, column: int) -> bool:
    values = sample.values[:, column]
    values = values[~np.isnan(values)]
    return not (values % 1).any() and count_distinct(values) == np.count_nonzero(sample.counts[:, column])
