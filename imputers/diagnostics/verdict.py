"""One conclusion about MCAR from all the tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from imputers.diagnostics.dropout import DropoutTest
from imputers.diagnostics.little import SIGNIFICANCE_LEVEL, LittleTest
from imputers.diagnostics.mean_differences import Differences
from imputers.formatting import format_names


class Conclusion(StrEnum):
    REJECTED = "rejected"
    IN_DOUBT = "in doubt"
    """One test rejects, but not after the correction for the number of tests."""
    NOT_REJECTED = "not rejected"
    NOT_TESTED = "not tested"


class Evidence(NamedTuple):
    p_value: float
    finding: str
    """What the test shows if it rejects."""


@dataclass(frozen=True)
class Verdict:
    """Combines the tests that could be run, by Bonferroni's correction."""

    evidence: tuple[Evidence, ...]

    @classmethod
    def from_tests(
        cls, little: LittleTest | None, differences: Differences | None, dropout_tests: Sequence[DropoutTest]
    ) -> Self:
        evidence = [
            Evidence(test.p_value, f"Dropout depends on the previous value of '{test.column}'.")
            for test in dropout_tests[:1]
        ]
        if differences is not None and len(differences.pairs):
            incomplete_names, associated_names = (
                format_names(differences.clear[field].unique(), 4) for field in ("gap_in", "column")
            )
            finding = f"Missingness in {incomplete_names} is associated with {associated_names}."
            evidence.append(Evidence(float(differences.pairs.p_value.min()), finding))
        if little:
            evidence.append(
                Evidence(little.p_value, "By Little's test, the missingness patterns differ in their means.")
            )
        return cls(tuple(evidence))

    @property
    def conclusion(self) -> Conclusion:
        if not self.evidence:
            return Conclusion.NOT_TESTED
        p_value = min(item.p_value for item in self.evidence)
        if p_value * len(self.evidence) < SIGNIFICANCE_LEVEL:
            return Conclusion.REJECTED
        return Conclusion.IN_DOUBT if p_value < SIGNIFICANCE_LEVEL else Conclusion.NOT_REJECTED

    @property
    def headline(self) -> str:
        return f"Missing completely at random (MCAR) is {self.conclusion}."

    @property
    def explanation(self) -> str:
        findings = [item.finding for item in self.evidence if item.p_value < SIGNIFICANCE_LEVEL]
        implication = {
            Conclusion.REJECTED: "A complete-case analysis may be biased.",
            Conclusion.IN_DOUBT: f"With {len(self.evidence)} tests, that could be chance.",
            Conclusion.NOT_REJECTED: "That does not prove it: a test can miss a real difference, and none "
            "detects missingness that depends on the missing value itself.",
            Conclusion.NOT_TESTED: "No test can be run on this table.",
        }[self.conclusion]
        return " ".join([*findings, implication])
