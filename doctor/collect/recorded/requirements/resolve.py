"""Chooses the versions that an installer would, from the table of releases and with no network."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from resolvelib import AbstractProvider, BaseReporter, ResolutionError, Resolver

from ....knowledge import builds
from ....knowledge import packages as index
from ....knowledge.pins import pins_of
from ...machine.inferred_build import markers_of
from .wanted import Wanted

_MOST_ROUNDS = 2000
_MOST_NAMES = 8


class _Need(NamedTuple):
    name: str
    allowed: SpecifierSet


class _Choice(NamedTuple):
    name: str
    version: Version


def resolve(wanted: Wanted) -> tuple[dict[str, Version], list[str]]:
    """The versions, and what had to be assumed."""
    provider = _Provider(wanted)
    needs = [_Need(*item) for item in wanted.requirements.items()]
    direct = {need.name: found[0].version for need in needs if (found := provider.candidates(need))}
    chosen, assumptions = direct, []
    if not wanted.locked:
        try:
            resolver: Any = Resolver(provider, BaseReporter())
            result = resolver.resolve([n for n in needs if n.name in direct], _MOST_ROUNDS)
            chosen = {name: choice.version for name, choice in result.mapping.items()}
        except ResolutionError:
            assumptions.append("No versions meet every pin, so each line was taken by itself.")
    for need in needs:
        if need.name not in direct and index.releases(need.name):
            pin = f"{need.name}{need.allowed}"
            raise ValueError(f"no known release meets {pin} on Python {wanted.python}")
    floating = [f"{n} {v}" for n, v in chosen.items() if not _exact(wanted.requirements.get(n))]
    if floating:
        more = f" and {len(floating) - _MOST_NAMES} more" if len(floating) > _MOST_NAMES else ""
        named = ", ".join(floating[:_MOST_NAMES])
        assumptions.append(f"The newest known releases that fit: {named}{more}.")
    return chosen, assumptions


def _exact(allowed: SpecifierSet | None) -> Version | None:
    pins = (s.version for s in allowed or () if s.operator == "==" and not s.version.endswith("*"))
    return next(map(Version, pins), None)


class _Provider(AbstractProvider[_Need, _Choice, str]):
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._markers = markers_of(wanted.platform, wanted.python)

    def candidates(self, *needs: _Need) -> list[_Choice]:
        name, wanted = needs[0].name, self._wanted
        allowed = wanted.constraints.get(name, SpecifierSet())
        for need in needs:
            allowed &= need.allowed
        # The user's exact pin stands even where the table lacks it, as a nightly's does.
        pinned = _exact(wanted.requirements.get(name)) or _exact(wanted.constraints.get(name))
        known = (v for v in reversed(index.releases(name)) if self._installs(name, v))
        versions = [pinned] if pinned else known
        return [_Choice(name, v) for v in versions if allowed.contains(v, prereleases=True)]

    def _installs(self, name: str, version: Version) -> bool:
        wanted, key = self._wanted, self._wanted.platform.wheel_key
        if name != "torch":
            return index.releases(name)[version].installs_on(wanted.python)
        variant = None if wanted.platform.is_mac else wanted.variant
        is_served = not variant or builds.variant(version, key, variant) is not None
        return is_served and builds.has_wheel(version, key, wanted.python)

    def identify(self, requirement_or_candidate: _Need | _Choice) -> str:
        return requirement_or_candidate.name

    def get_preference(self, identifier: str, *args: Any, **kwargs: Any) -> Any:
        """As pip does: exact pins, then the file's own order, then the rest."""
        listed = list(self._wanted.requirements)
        place = listed.index(identifier) if identifier in listed else len(listed)
        return not _exact(self._wanted.requirements.get(identifier)), place, identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[_Need]],
        incompatibilities: Mapping[str, Iterator[_Choice]],
    ) -> Sequence[_Choice]:
        refused = set(incompatibilities[identifier])
        return [it for it in self.candidates(*requirements[identifier]) if it not in refused]

    def is_satisfied_by(self, requirement: _Need, candidate: _Choice) -> bool:
        return requirement.allowed.contains(candidate.version, prereleases=True)

    def get_dependencies(self, candidate: _Choice) -> list[_Need]:
        release = index.release_of(*candidate)
        pins = pins_of(release.requires if release else (), self._markers)
        # The triton that torch pins is PyPI's affair, which conda and other indexes do not share.
        own_index = self._wanted.variant or candidate.name in self._wanted.from_conda
        return [
            _Need(pin.name, pin.specifier)
            for pin in pins
            if index.releases(pin.name) and not (own_index and pin.name == "triton")
        ]
