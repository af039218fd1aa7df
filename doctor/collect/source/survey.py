"""What holds for a name wherever in the file it is used, in whichever order the code runs."""

import ast
import re
from collections import Counter, defaultdict

from ...knowledge.backends import ACCELERATORS
from .names import last_name

ASK_THE_MACHINE = ("is_available", "device_count", "cuda_available", "gpu_available")
_SET_A_VARIABLE = ("setdefault", "putenv", "setenv")
_MAKE_A_COMMAND = ("command", "option", "main", "wrap", "callback", "group")
_STEPS = ("backward", "step", "train", "fit")
_FUNCTIONS, _LOOPS = (ast.FunctionDef, ast.AsyncFunctionDef), (ast.For, ast.AsyncFor, ast.While)
_ORIGINS = {ast.Constant, ast.Call, ast.JoinedStr, ast.Lambda, ast.ClassDef, *_FUNCTIONS}
_A_DEVICE = re.compile(rf"nccl|({'|'.join(ACCELERATORS)})(:.*)?")
_LONGEST_NAME = 80


def _runs(statement: ast.stmt) -> bool:
    """What only a program has at its top level: a main guard, main(), or a training loop."""
    if isinstance(statement, ast.If):
        return any(getattr(part, "id", "") == "__name__" for part in ast.walk(statement.test))
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return last_name(statement.value.func) == "main"
    calls = (it.func for it in ast.walk(statement) if isinstance(it, ast.Call))
    return isinstance(statement, (*_LOOPS, ast.With)) and any(
        last_name(it) in _STEPS for it in calls
    )


def _is_a_command(statement: ast.stmt) -> bool:
    return getattr(statement, "name", "") == "main" or makes_a_command(statement)


def makes_a_command(function: ast.AST) -> bool:
    """Whether a decorator, such as click's or hydra's, calls it from the command line."""
    made = (it.func for it in getattr(function, "decorator_list", ()) if isinstance(it, ast.Call))
    return any(last_name(each) in _MAKE_A_COMMAND for each in made)


class Survey:
    def __init__(self, tree: ast.Module, file: str) -> None:
        self._file = file
        self.is_a_program = file.endswith((".ipynb", "__main__.py")) or any(map(_runs, tree.body))
        self.has_a_command = any(map(_is_a_command, tree.body))  # as an installed script calls
        self.names_a_device = False  # other than in a comparison, or else refuses to go on
        self.imports: list[tuple[int, str]] = []  # each with its count of leading dots
        self.quoted: set[str] = set()  # strings that could be names
        self.mentioned: set[str] = set()
        self.rebound_globals: set[str] = set()
        self.rebound_attributes: set[str] = set()  # outside __init__
        self.rebound_keys: set[str] = set()
        self.guards: set[str] = set()  # names and keys that hold an answer about the machine
        self.asking: set[str] = set()  # functions that put such a question
        self.asking_within: set[ast.AST] = set()  # those, and the functions around them
        self.switched_on: set[str] = set()  # names and keys that are set to "1"
        self.statements_in: Counter[ast.AST] = Counter()  # each function
        self.assigned_in: dict[ast.AST, list[str]] = defaultdict(list)  # each loop
        self._around: list[ast.AST] = []  # the functions and loops that hold the node
        self._visit(tree, "", ())

    def _visit(self, node: object, function: str, targets: tuple[str, ...]) -> None:
        """`targets` are the names or keys that the node's value goes to."""
        if type(node) is list:
            for each in node:
                self._visit(each, function, targets)
            return
        if type(node) in _ORIGINS:
            node.file = self._file  # type: ignore[attr-defined]  # a value can leave its file
        if type(node) is ast.Name or type(node) is ast.Attribute:
            self._note(node, function, targets)
        elif type(node) is ast.Constant:
            if node.value in ("1", 1):
                self.switched_on.update(targets)
            elif isinstance(node.value, str) and len(node.value) < _LONGEST_NAME:
                self.quoted.add(node.value.rpartition(".")[2])
                self.names_a_device |= bool(_A_DEVICE.fullmatch(node.value))
        elif type(node) is ast.Dict:
            for key, value in zip(node.keys, node.values, strict=True):
                self._visit(value, function, (str(getattr(key, "value", "")),))
        elif isinstance(node, ast.AST):
            self._descend(node, function, targets)

    def _descend(self, node: ast.AST, function: str, targets: tuple[str, ...]) -> None:
        around = self._around
        if isinstance(node, ast.stmt):
            self.statements_in.update(around)
            if isinstance(node, _FUNCTIONS + _LOOPS):
                function, self._around = getattr(node, "name", function), [*around, node]
            elif isinstance(node, ast.Global):
                self.rebound_globals.update(node.names)
            elif isinstance(node, ast.Import):
                self.imports += [(0, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                self.imports += [(node.level, f"{node.module or ''}.{a.name}") for a in node.names]
            elif isinstance(node, ast.Assign):
                targets = tuple(map(last_name, node.targets))
            elif isinstance(node, ast.AnnAssign):
                targets = (last_name(node.target),)
        elif type(node) is ast.Compare:
            named = self.names_a_device
            self._visit([node.left, *node.comparators], function, targets)
            self.names_a_device = named
            return
        elif type(node) is ast.Subscript and type(node.ctx) is ast.Store:
            self.rebound_keys.add(last_name(node))
        elif type(node) is ast.keyword:
            targets = (node.arg or "",)
        elif type(node) is ast.Call and node.args and last_name(node.func) in _SET_A_VARIABLE:
            targets = (*targets, str(getattr(node.args[0], "value", "")))
        for field in node._fields:
            if child := getattr(node, field):
                self._visit(child, function, targets)
        if isinstance(node, ast.Assert | ast.Raise) and function in self.asking:
            self.names_a_device = True
        self._around = around

    def _note(
        self, node: ast.Name | ast.Attribute, function: str, targets: tuple[str, ...]
    ) -> None:
        name = node.id if isinstance(node, ast.Name) else node.attr
        if type(node.ctx) is not ast.Store:
            if name != function:
                self.mentioned.add(name)
            if name.endswith(ASK_THE_MACHINE):
                self.guards.update(targets)
                self.asking.add(function)
                self.asking_within.update(self._around)
        elif isinstance(node, ast.Name):
            for loop in self._around:
                self.assigned_in[loop].append(name)
        elif function != "__init__":
            self.rebound_attributes.add(name)
        if isinstance(node, ast.Attribute):
            self._visit(node.value, function, targets)
