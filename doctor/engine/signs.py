"""The causes of one error message, the likeliest first, from a log or from a real step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..facts import Environment, Finding, Skipped, Target
from ..facts.log import Complaint, Log
from ..facts.rule import Weighing
from ..facts.sign import LogContext, Sign
from ..knowledge.libraries import distribution_of
from .plugins import load_rules, load_signs

LOG = "log"  # stands in `skipped` for a gap that no rule owns


@dataclass(frozen=True)
class Reading:
    complaint: Complaint
    causes: tuple[Finding, ...] = ()
    sign: Sign | None = None
    foreseen: Finding | None = None  # the rule's own finding, which is then the one cause

    @property
    def is_loud(self) -> bool:
        return bool(self.sign and self.sign.loud)

    @property
    def is_fatal(self) -> bool:
        """Of what stands as the error. A loud sign's words are a warning's, even when bare."""
        return self.complaint.kind == "error" or not self.is_loud

    @property
    def is_sure(self) -> bool:
        return bool(self.causes) and self.causes[0].confidence != "suspected"


class SignReader:
    """`foreseen` is what the rules found without the message. A sign that crashes leaves a gap."""

    def __init__(
        self, log: Log, environment: Environment, target: Target, foreseen: Sequence[Finding]
    ) -> None:
        self._log, self._environment, self._target = log, environment, target
        self._foreseen = [finding for finding in foreseen if finding.severity != "note"]
        self._families, broken = load_signs()
        self.gaps = list(broken)

    def read(self, complaint: Complaint) -> Reading:
        packages = list(dict.fromkeys(map(distribution_of, complaint.modules)))
        context = LogContext(complaint, self._log, self._environment, self._target, packages)
        sign, causes = self._by_sign(context)
        for amend in (amend for family in self._families for amend in family.amendments):
            with self._isolated():
                causes = amend(causes, context)
        # Where the machine's facts show one of the causes, its rule speaks, and the guesses go.
        for cause in causes:
            if cause.evidence.get("source"):  # a row of the table, which is the rule's own word
                break
            if known := next((f for f in self._foreseen if _is_same(f, cause, context)), None):
                fixes = known.fixes or cause.fixes
                seen = replace(known, severity="error", confidence="observed", fixes=fixes)
                return Reading(complaint, (seen,), sign, known)
        return Reading(complaint, tuple(causes), sign)

    def survey(self) -> Iterator[Finding]:
        """What only the whole log shows."""
        for survey in (survey for family in self._families for survey in family.surveys):
            with self._isolated():
                yield from survey(self._log)

    def _by_sign(self, context: LogContext) -> tuple[Sign | None, list[Finding]]:
        for sign in (sign for family in self._families for sign in family.listed):
            if found := context.says(sign.pattern):
                with self._isolated():
                    if causes := list(sign.read(context, found)):
                        return sign, causes
        return None, []

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = f"Reading an error message crashed: {type(error).__name__}: {error}"
            self.gaps.append(Skipped(LOG, reason, blocking=True, cause="broken"))


def weighing_of(cause: Finding) -> Weighing:
    """That of its rule."""
    return next((rule.weighing for rule in load_rules()[0] if rule.id == cause.rule), Weighing())


def _is_same(known: Finding, cause: Finding, context: LogContext) -> bool:
    if known.rule != cause.rule or known.symptom_of:
        return False
    weighing = weighing_of(cause)
    if weighing.is_same:
        return bool(weighing.is_same(known, context))
    listed = {name.removesuffix("-windows") for name in known.packages}
    return weighing.is_of_the_whole or (bool(cause.packages) and set(cause.packages) <= listed)
