"""Loads rules and signs by entry point. Ours load as any plugin's do."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, TypeVar

from ..base.errors import UsageError, did_you_mean
from ..facts import Rule, Skipped

if TYPE_CHECKING:
    from ..facts.sign import Signs

T = TypeVar("T")


@cache
def load_rules() -> tuple[list[Rule], list[Skipped]]:
    """The rules of every plugin, and the plugins that did not load."""
    rules, broken = _load("rules", Rule)
    return list({rule.id: rule for rule in rules}.values()), broken


@cache
def load_signs() -> tuple[list["Signs"], list[Skipped]]:
    """The same for error messages, which are slow to load and seldom needed."""
    from ..facts.sign import Signs

    return _load("signs", Signs)


def check_ids(origin: str, wanted: Collection[str]) -> None:
    """Refuses an id that no rule has. `origin` is the flag or key that gave it."""
    rules, broken = load_rules()
    known = [rule.id for rule in rules]
    if (unknown := next((name for name in wanted if name not in known), None)) is not None:
        why = "".join(f" {skip.reason}" for skip in broken) or did_you_mean(unknown, known)
        raise UsageError(f"{origin}: no rule is named '{unknown}'.{why}")


def _load(what: str, kind: type[T]) -> tuple[list[T], list[Skipped]]:
    loaded: list[T] = []
    broken = []
    for plugin in entry_points(group=f"torchdoctor.{what}"):
        try:
            given = plugin.load()
            items = [given] if isinstance(given, kind) else list(given)
            if not all(isinstance(item, kind) for item in items):
                raise TypeError(f"it is not a {kind.__name__}, nor a list of them")
            loaded += items
        except (Exception, SystemExit) as error:
            reason = f"The {what} in {plugin.value} did not load: {type(error).__name__}: {error}"
            broken.append(Skipped(plugin.name, reason, blocking=True, cause="broken"))
    if not loaded and not broken:
        reason = f"No {what} are installed. Install torchdoctor with pip, and do not copy it."
        broken.append(Skipped("builtin", reason, blocking=True, cause="broken"))
    return loaded, broken
