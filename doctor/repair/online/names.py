"""Tells from a package's files, running none of them, whether a module has a name."""

import ast
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

Answer = bool | None  # None where only running would tell
_MOST_FILES = 40  # read for one question, each with a request of its own
_PARSING = threading.Lock()  # the warning filters are shared by all threads
_BINARY = re.compile(r"(\.[\w-]+)?\.(so|pyd)$")
_MADE_AT_RUN_TIME = re.compile(r"\b(globals|locals|vars)\(\)\s*(\[|\.update)|setattr\(sys\.modules")
_LAZY = re.compile(
    r"(?m)^\s{0,4}(def __getattr__\((?!self)|__getattr__\b.*=)|sys\.modules\[__name__\]"
)


@dataclass(frozen=True)
class _Module:
    package: str  # what its relative imports start from
    text: str
    tree: ast.Module
    is_stub: bool

    def resolve(self, level: int, name: str | None) -> str:
        parts = self.package.split(".")
        base = parts[: len(parts) - level + 1] if level else []
        return ".".join(filter(None, [*base, name]))


class Contents:
    def __init__(self, files: Iterable[str], read: Callable[[str], bytes]) -> None:
        self._files = {re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name): name for name in files}
        self._read, self._left = read, 0
        self._parsed: dict[str, _Module | None] = {}
        self._modules: set[str] = set()
        for name in self._files:
            if name.endswith(".py") or _BINARY.search(name):
                parts = _BINARY.sub("", name).removesuffix(".py").split("/")
                self._modules.update(".".join(parts[:n]) for n in range(1, len(parts) + 1))

    def has(self, module: str, name: str | None) -> Answer:
        """With no name, whether the module itself is there."""
        self._left = _MOST_FILES
        return module in self._modules if name is None else self._has(module, name, frozenset())

    def _has(self, module: str, name: str, trail: frozenset[tuple[str, str]]) -> Answer:
        if f"{module}.{name}" in self._modules:
            return True
        if module not in self._modules or (module, name) in trail:
            return False
        trail |= {(module, name)}
        source = self._load(module, ".py")
        answer = self._bound(source, name, trail) if source else None
        if answer is None and (stub := self._load(module, ".pyi")):
            return self._bound(stub, name, trail) or None
        return answer

    def _load(self, module: str, suffix: str) -> _Module | None:
        path = module.replace(".", "/")
        file = next(
            (f for f in (f"{path}/__init__{suffix}", path + suffix) if f in self._files), ""
        )
        if file and file not in self._parsed and self._left > 0:
            self._left -= 1
            source = self._read(self._files[file])
            text = source.decode(errors="replace")
            package, tree = file.rpartition("/")[0].replace("/", "."), parse(source)
            self._parsed[file] = _Module(package, text, tree, suffix == ".pyi") if tree else None
        return self._parsed.get(file)

    def _bound(self, module: _Module, name: str, trail: frozenset[tuple[str, str]]) -> Answer:
        lazy = bool(_LAZY.search(module.text))
        direct: list[tuple[str, str] | None] = []  # where each binding comes from, if elsewhere
        starred = []
        for node in _statements(module.tree.body, lazy):
            if isinstance(node, ast.ImportFrom):
                origin = module.resolve(node.level, node.module)
                starred += [origin for alias in node.names if alias.name == "*"]
                direct += [(origin, a.name) for a in node.names if (a.asname or a.name) == name]
            elif name in _names(node, ast.Del):
                direct, starred = [], []
            elif name in _names(node, ast.Store):
                only_declared = isinstance(node, ast.AnnAssign) and node.value is None
                direct += [None] * (module.is_stub or not only_declared)

        def answers() -> Iterator[Answer]:
            for place in direct:
                # A statement that names it is trusted, unless its source plainly lacks it.
                ours = place and self._is_ours(place[0])
                yield not (place and ours) or self._has(*place, trail) is not False
            if lazy:
                yield from self._served(module, name, trail)
            # Hundreds of star imports can stand in one file, so the likeliest come first.
            word = name.lower().replace("_", "")
            for origin in sorted(starred, key=lambda o: -_likeness(o, word)):
                yield self._exported(origin, name, trail)
            if lazy or _MADE_AT_RUN_TIME.search(module.text):
                yield None

        unsure = False
        for answer in answers():
            if answer:
                return True
            unsure = unsure or answer is None
        return None if unsure else False

    def _exported(self, origin: str, name: str, trail: frozenset[tuple[str, str]]) -> Answer:
        source = self._load(origin, ".py") or self._load(origin, ".pyi")
        if source is None:
            return None
        about = [n for n in _statements(source.tree.body, False) if _is_about_all(n)]
        if not about:
            return not name.startswith("_") and self._has(origin, name, trail)
        if any(name in _strings(node) for node in about):
            return self._has(origin, name, trail) is not False
        literal = all(isinstance(getattr(n, "value", None), ast.List | ast.Tuple) for n in about)
        return False if literal or self._has(origin, name, trail) is False else None

    def _served(
        self, module: _Module, name: str, trail: frozenset[tuple[str, str]]
    ) -> Iterator[Answer]:
        """A lazy module also names what it has removed, so the name must lead somewhere."""
        for node in ast.walk(module.tree):
            hints: list[str] = []
            if isinstance(node, ast.If) and name in _strings(node.test):
                yield isinstance(node.body[-1], ast.Return) and not _is_negated(node.test)
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    if key and name in (pair := [*_strings(key), *_strings(value)]):
                        hints += pair[:2]
            elif isinstance(node, ast.Assign | ast.AugAssign | ast.Expr) and name in _strings(node):
                keys = (n.slice for n in ast.walk(node) if isinstance(n, ast.Subscript))
                hints += [text for key in keys for text in _strings(key)]
            for hint in hints:
                for place in {hint, f"{module.package}.{hint.lstrip('.')}"} & self._modules:
                    yield self._has(place, name, trail)

    def _is_ours(self, module: str) -> bool:
        return module.partition(".")[0] in self._modules


def parse(source: bytes) -> ast.Module | None:
    """None where it is no Python that this one can read."""
    try:
        with _PARSING, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old code is full of invalid escapes
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _statements(body: Iterable[ast.stmt], lazy: bool) -> Iterator[ast.stmt]:
    """Those that an import runs. A lazy module lists what it serves for type checkers."""
    for node in body:
        if isinstance(node, ast.If):
            test = ast.unparse(node.test)
            typed = re.fullmatch(r"(\w+\.)?_?TYPE_CHECKING", test) and not lazy
            never = typed or test == "__name__ == '__main__'"
            yield from _statements([*([] if never else node.body), *node.orelse], lazy)
        elif isinstance(node, ast.Try):
            handled = [inner for handler in node.handlers for inner in handler.body]
            yield from _statements([*node.body, *handled, *node.orelse, *node.finalbody], lazy)
        elif isinstance(node, ast.With | ast.For | ast.While):
            yield from _statements(node.body, lazy)
        else:
            yield node


def _names(node: ast.stmt, context: type[ast.expr_context]) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [node.name] if context is ast.Store else []
    if isinstance(node, ast.Import):
        bound = [alias.asname or alias.name.partition(".")[0] for alias in node.names]
        return bound if context is ast.Store else []
    named = (getattr(node, "target", None), getattr(node, "name", None))
    targets = getattr(node, "targets", None) or filter(None, named)
    inner = (inner for target in targets for inner in ast.walk(target))
    return [n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def _is_about_all(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return ast.unparse(node.value.func).startswith("__all__.")
    return "__all__" in _names(node, ast.Store)


def _is_negated(test: ast.expr) -> bool:
    return any(isinstance(node, ast.NotEq | ast.NotIn | ast.Not) for node in ast.walk(test))


def _strings(node: ast.AST) -> list[str]:
    constants = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _likeness(module: str, word: str) -> int:
    last = module.rpartition(".")[2].replace("_", "")
    return len(last) if last in word else 0
