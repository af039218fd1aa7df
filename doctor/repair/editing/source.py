"""One file of the user's, as a concrete syntax tree that gives edits of its text."""

import io
import itertools
import tokenize
from collections.abc import Iterator
from typing import TypeVar

import libcst as cst
from libcst import metadata

from .edits import Edit, lines_of

N = TypeVar("N", bound=cst.CSTNode)
_TAKES_A_SUFFIX = (cst.Name, cst.Attribute, cst.Call, cst.Subscript)


class Source:
    def __init__(self, file: str, data: bytes) -> None:
        """Raises ValueError where the text would not come back byte for byte."""
        self.file, self.data = file, data
        try:
            self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            self.text = data.decode(self.encoding)
            wrapper = metadata.MetadataWrapper(cst.parse_module(self.text), unsafe_skip_copy=True)
            self._places = wrapper.resolve(metadata.PositionProvider)
        except (SyntaxError, cst.ParserSyntaxError, RecursionError) as error:
            raise ValueError(f"{file} does not parse") from error
        if self.text.encode(self.encoding) != data:
            raise ValueError(f"{file} does not survive its own encoding")
        self.module, self._parents = wrapper.module, wrapper.resolve(metadata.ParentNodeProvider)
        self.newline = self.module.default_newline
        self._starts = [0, *itertools.accumulate(map(len, lines_of(self.text))), len(self.text)]

    def walk(self, root: cst.CSTNode, kind: type[N]) -> Iterator[N]:
        if isinstance(root, kind):
            yield root
        for child in root.children:
            yield from self.walk(child, kind)

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(node)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while above := self._parents.get(node):
            yield above
            node = above

    def enclosing(self, node: cst.CSTNode, kind: type[N]) -> N | None:
        return next((above for above in self.ancestors(node) if isinstance(above, kind)), None)

    def lines(self, node: cst.CSTNode) -> range:
        place = self._places[node]
        return range(place.start.line, place.end.line + 1)

    def statement_at(self, line: int) -> cst.CSTNode | None:
        """A simple statement, or the part of a block's header that is on this line."""
        parts = itertools.chain(
            self.walk(self.module, cst.BaseSmallStatement),  # type: ignore[type-abstract]
            self.walk(self.module, cst.WithItem),
            (node.test for node in self.walk(self.module, cst.If)),
            (node.test for node in self.walk(self.module, cst.While)),
            (node.iter for node in self.walk(self.module, cst.For)),
            self.walk(self.module, cst.Param),
        )
        return next((node for node in parts if line in self.lines(node)), None)

    def span(self, node: cst.CSTNode) -> tuple[int, int]:
        """With the node's own brackets."""
        first = next(iter(getattr(node, "lpar", None) or ()), node) if _is_value(node) else node
        last = node.rpar[-1] if _is_value(node) and first is not node else node  # type: ignore[attr-defined]
        start, end = self._places[first].start, self._places[last].end
        return self.line_start(start.line) + start.column, self.line_start(end.line) + end.column

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def code(self, node: cst.CSTNode) -> str:
        return self.text[slice(*self.span(node))]

    def insert(self, at: int, text: str, order: int = 0) -> list[Edit]:
        return [Edit(self.file, at, at, text.replace("\n", self.newline), order)]

    def replace(self, node: cst.CSTNode, text: str) -> list[Edit]:
        return [Edit(self.file, *self.span(node), text)]

    def wrap(self, node: cst.CSTNode, before: str, after: str) -> list[Edit]:
        start, end = self.span(node)
        opening = self.insert(start, before, len(self.text) - end + 1) if before else []
        return opening + (self.insert(end, after, -start - 1) if after else [])

    def append(self, node: cst.BaseExpression, suffix: str) -> list[Edit]:
        """`suffix` is a method call, such as .cpu()."""
        if node.lpar or isinstance(node, _TAKES_A_SUFFIX):
            return self.wrap(node, "", suffix)
        return self.wrap(node, "(", f"){suffix}")

    def add_argument(self, call: cst.Call, text: str) -> list[Edit]:
        if call.args:
            return self.insert(self.span(call.args[-1].value)[1], f", {text}")
        return self.insert(self.text.rindex(")", 0, self._bare_end(call)), text)

    def _bare_end(self, node: cst.CSTNode) -> int:
        end = self._places[node].end
        return self.line_start(end.line) + end.column


def _is_value(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BaseExpression)


def callee(call: cst.Call) -> str:
    """The last name: zeros for torch.zeros(...), and to for x.to(...)."""
    if isinstance(call.func, cst.Attribute):
        return call.func.attr.value
    return call.func.value if isinstance(call.func, cst.Name) else ""


def receiver(call: cst.Call) -> cst.BaseExpression | None:
    """x for x.to(...)."""
    return call.func.value if isinstance(call.func, cst.Attribute) else None


def keyword(call: cst.Call, name: str) -> cst.Arg | None:
    """The argument that is passed under this name."""
    return next((arg for arg in call.args if arg.keyword and arg.keyword.value == name), None)


def string_in(node: cst.CSTNode | None) -> str | None:
    """The value of a plain string literal."""
    value = node.evaluated_value if isinstance(node, cst.SimpleString) else None
    return value if isinstance(value, str) else None
