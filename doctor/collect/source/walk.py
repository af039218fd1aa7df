"""The state of a walk through one file: where it can be, what it knows, and what it saw."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ...facts.source import NOWHERE, Kind, Machines, Reach, Sighting
from ...knowledge.machines import ALL, EVERYWHERE
from .conditions import sides
from .names import SETTING, Hint
from .survey import Survey
from .values import UNKNOWN, Const, Definition, Device, Instance, Origin, Scope, Value

_CATCH_ALL = {"Exception", "BaseException"}
_RAISED: dict[Kind, set[str]] = {
    "device": {"AssertionError", "RuntimeError"},
    "dtype": {"TypeError", "RuntimeError"},
    "call": {"NotImplementedError", "RuntimeError"},
    "numpy": {"TypeError"},
}
Branch = Callable[[], Value | None]


class Call(NamedTuple):
    node: ast.Call
    arguments: Sequence[Value] = ()
    keywords: Mapping[str, Value] = {}
    is_open: bool = False  # it spreads * or **, so any argument may be given

    def argument(self, position: int | None, keyword: str) -> Value | None:
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return self.keywords.get(keyword)


class Frame:
    def __init__(self, scope: Scope, function: Definition | None = None) -> None:
        self.scope, self.function = scope, function
        self.homes: dict[str, Scope] = {}  # of its global and nonlocal names
        self.result, self.returned = UNKNOWN, NOWHERE
        self.caught: set[str] = set()
        self.instance: Instance | None = None
        self.forks = 0
        self.yields = False


class Outcome(NamedTuple):
    value: Value
    start: Reach
    end: Reach
    writes: dict[tuple[int, str], tuple[Scope, Value]]


class Walk(ABC):
    def __init__(
        self, tree: ast.Module, is_notebook: bool, is_watched: Callable[[str], bool]
    ) -> None:
        self.is_notebook, self.is_watched = is_notebook, is_watched
        self.tree, self.survey = tree, Survey(tree)
        self.module = Scope()
        self.settings = Scope()  # torch's default device and dtype
        self.frames = [Frame(self.module)]
        self.reach = EVERYWHERE
        self.aborted: Machines = 0  # where a raise or an exit was met
        self.importing: int | None = None  # the top-level line, while no main guard protects it
        self.under_main_guard = False
        self.start_method: str | None = None
        self.definitions: dict[ast.AST, Definition] = {}
        self.method_calls: dict[str, Reach] = {}  # on objects of unknown class
        self.sightings: list[Sighting] = []
        self._trail: list[tuple[Scope, str, Value | None]] = []

    @abstractmethod
    def value(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def member(self, owner: Value, node: ast.Attribute) -> Value: ...

    @abstractmethod
    def block(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def find(self, name: str) -> Value | None:
        scope: Scope | None = self.frame.homes.get(name, self.frame.scope)
        while scope is not None and name not in scope:
            scope = scope.parent
        return None if scope is None else scope[name]

    def bind(self, name: str, value: Value) -> None:
        self.store(self.frame.homes.get(name, self.frame.scope), name, value)

    def store(self, scope: Scope, name: str, value: Value) -> None:
        if scope is not self.frame.scope and self.frame.returned.possible:
            # It outlives the call, and those who returned early did not come by here.
            before = scope.get(name, UNKNOWN)
            value = value.joined(self.reach.possible, before, self.frame.returned.possible)
        self._write(scope, name, value)

    def forget_constants(self, scope: Scope) -> None:
        for name, value in list(scope.items()):
            if len(value.known) == 1 and isinstance(value.sole, Const | Device):
                self.store(scope, name, UNKNOWN)

    def excuse(self, machines: Machines) -> None:
        if machines:
            self.reach = self.reach.excusing(machines)

    def leave(self) -> None:
        self.reach = NOWHERE

    def abort(self) -> None:
        self.aborted |= self.reach.possible
        self.reach = NOWHERE

    def fork(self, test: Value, then: Branch, otherwise: Branch = lambda: None) -> Value:
        before = self.reach
        yes, no = sides(test, before)
        one, other = self.branch(yes, then), self.branch(no, otherwise)
        return self.meet(before, one, other, test.hint.level)

    def branch(self, start: Reach, run: Branch) -> Outcome:
        """Walks one path, and takes back what it wrote to scopes that the other path has too."""
        mark, newest, self.reach = len(self._trail), Scope().serial, start
        self.frame.forks += 1
        value = run() or UNKNOWN
        self.frame.forks -= 1
        writes: dict[tuple[int, str], tuple[Scope, Value]] = {}
        while len(self._trail) > mark:
            scope, name, old = self._trail.pop()
            if scope.serial > newest:
                continue
            writes.setdefault((id(scope), name), (scope, scope.get(name, UNKNOWN)))
            if old is None:
                scope.pop(name, None)
            else:
                scope[name] = old
        return Outcome(value, start, self.reach, writes)

    def meet(self, before: Reach, one: Outcome, other: Outcome, level: int) -> Value:
        for key, (scope, _) in {**one.writes, **other.writes}.items():
            name, is_local = key[1], scope is self.frame.scope
            left, right = (s.writes.get(key, (scope, scope.get(name)))[1] for s in (one, other))
            if is_local and (left is None or right is None):  # the other path could not use it
                self._write(scope, name, left or right or UNKNOWN)
            else:
                here, there = (one.end, other.end) if is_local else (one.start, other.start)
                merged = _merged(left or UNKNOWN, here, right or UNKNOWN, there, level)
                self._write(scope, name, merged)
        # A doubt ends with its branch, unless a machine may have left the path there.
        changed = _changed(one) | _changed(other)
        self.reach = one.end.union(other.end).union(before.only(~changed))
        return _merged(one.value, one.end, other.value, other.end, level)

    def see(
        self,
        kind: Kind,
        subject: str,
        node: ast.expr,
        machines: Machines = ALL,
        origin: Origin = None,
        doubt: str | None = None,
        **details: Any,
    ) -> None:
        reach = self.reach.only(machines)
        for frame in reversed(self.frames if kind in _RAISED else ()):
            if caught := frame.caught & (_RAISED[kind] | _CATCH_ALL):
                is_caught_on_every_build = caught != {"RuntimeError"} or kind == "call"
                if frame is self.frame and is_caught_on_every_build:
                    return
                doubt = doubt or "A try block around it may catch the error."
        if reach.possible:
            line, (made_at, column) = _position(node)[0], _position(origin or node)
            sighting = Sighting(kind, subject, line, made_at, reach, doubt, details, column)
            self.sightings.append(sighting)

    def _write(self, scope: Scope, name: str, value: Value) -> None:
        self._trail.append((scope, name, scope.get(name)))
        scope[name] = value


def _position(node: ast.expr | ast.stmt) -> tuple[int, int]:
    """In a chain of calls, that of the last name."""
    named = node.func if isinstance(node, ast.Call) else node
    if isinstance(named, ast.Attribute):
        return named.end_lineno or node.lineno, named.end_col_offset or 0
    return node.lineno, node.col_offset


def _changed(outcome: Outcome) -> Machines:
    start, end = outcome.start, outcome.end
    return start.possible ^ end.possible | start.plausible ^ end.plausible | start.sure ^ end.sure


def _merged(left: Value, here: Reach, right: Value, there: Reach, level: int) -> Value:
    """A flag that is set under a test of the setting is such a test itself."""
    value = left.joined(here.possible, right, there.possible)
    if level >= SETTING and isinstance(left.sole, Const) and isinstance(right.sole, Const):
        return value._replace(hint=Hint(max(level, value.hint.level)))
    return value
