"""One cause, one finding: a failed import goes into the finding that explains it."""

import re
from dataclasses import replace

from ..facts import Finding


def merge_symptoms(findings: list[Finding]) -> list[Finding]:
    """Those that nothing explains come first."""
    # What a table foresaw, a rehearsal may have seen at its line.
    seen = {finding.packages for finding in findings if finding.location and finding.packages}
    findings = [finding for finding in findings if finding.location or finding.packages not in seen]
    causes = [finding for finding in findings if not finding.symptom_of]
    unexplained = []
    for symptom in (finding for finding in findings if finding.symptom_of):
        at = next((at for at, cause in enumerate(causes) if _explains(cause, symptom)), None)
        if at is None:
            unexplained.append(symptom)
        elif "import_error" not in causes[at].evidence:
            causes[at] = _confirmed(causes[at], symptom)
    return unexplained + causes


def _explains(cause: Finding, symptom: Finding) -> bool:
    if cause.import_error is None or not cause.fixes or cause.packages[0] not in symptom.symptom_of:
        return False
    error = symptom.evidence["error"]  # empty where a pasted text does not give it
    same_two = len(symptom.packages) > 1 and set(symptom.packages) <= set(cause.packages)
    return same_two or not error or bool(re.search(cause.import_error, error, re.IGNORECASE))


def _confirmed(cause: Finding, symptom: Finding) -> Finding:
    error, package = symptom.evidence["error"], symptom.symptom_of[0]
    seen = f"Importing {package} fails: {error}" if error else f"{package} does not import there."
    cause = replace(cause, severity=symptom.severity, confidence="observed" if error else "derived")
    return cause.adding(seen, import_error=error)
