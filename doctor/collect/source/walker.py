"""Walks a file from its top level, and then the functions that nothing in it calls."""

import ast
from collections.abc import Sequence

from ...knowledge.machines import ALL, NUMBERED
from . import definitions, expressions, statements, tensors
from .names import is_optional, others_than
from .values import LIKELY, UNKNOWN, Definition, Device, Instance, Tensor, Value, exactly
from .walk import Call, Walk

_PREPARE_A_TEST = ("setUpClass", "setUp", "setup_class", "setup_method")
_GET_THE_BATCH = ("forward", "training_step", "validation_step")


class Walker(Walk):
    def value(self, node: ast.expr) -> Value:
        return expressions.HANDLERS.get(type(node), expressions.anything)(self, node)

    def member(self, owner: Value, node: ast.Attribute) -> Value:
        return expressions.member(self, owner, node)

    def block(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            if self.importing is not None and len(self.frames) == 1:
                self.importing = statement.lineno
            if handler := statements.HANDLERS.get(type(statement)):
                handler(self, statement)

    def assign(self, target: ast.expr, value: Value) -> None:
        statements.assign(self, target, value)

    def run(self, path: Sequence[str]) -> None:
        """`path` names the module: its packages, and then itself."""
        self.is_in_a_package = len(path) > 1
        # kernels/cuda/ops.py is imported only where there is CUDA, but a script is just run.
        for name in path if self.is_in_a_package else ():
            self.excuse(0 if name.startswith("test") else others_than(name))
        # A spawned process does not import a package's __main__ again.
        self.importing = None if path[-1] == "__main__" else 0
        self.block(self.tree.body)
        self.importing, self.under_main_guard = None, False
        for name in self.survey.rebound_globals & self.module.keys():
            if not isinstance(self.module[name].sole, Definition):
                self.module[name] = UNKNOWN
        # Callers come first, so that their guards reach what they call.
        while waiting := [d for d in self.definitions.values() if not (d.walks or d.is_done)]:
            for definition in [d for d in waiting if not self._is_called(d)] or waiting[:1]:
                if not definition.walks:
                    self.branch(definition.reach, lambda: self._enter(definition))  # noqa: B023
                definition.is_done = True

    def _is_called(self, definition: Definition) -> bool:
        owner = definition.owner
        waits = owner is not None and not (owner.walks or owner.is_done)
        return waits or definition.name in self.survey.mentioned or definition.name == "__init__"

    def _enter(self, definition: Definition) -> None:
        """From unseen code, which may well call to_gpu() only where there is one."""
        node, owner, name = definition.node, definition.owner, definition.name
        runs_anywhere = isinstance(node, ast.ClassDef) and "forward" in definition.members
        if not (runs_anywhere or name.lower().startswith("test")):
            is_trusted = self.is_in_a_package or name in NUMBERED
            weaken = self.reach.excusing if is_trusted else self.reach.doubting
            self.reach = weaken(others_than(name)).doubting(ALL if is_optional(name) else 0)
        if isinstance(node, ast.ClassDef):
            self._make(definition)
            return
        instance = self._instance_of(owner) if owner else None
        if owner and name in self.method_calls and not name.startswith(("__", *_GET_THE_BATCH)):
            self.reach = self.reach.within(self.method_calls[name])
        if definitions.decorated(definition, "staticmethod", "classmethod"):
            instance = None
        call = None
        if instance and name in _GET_THE_BATCH and tensors.is_module(instance):
            call = Call(ast.Call(ast.Name(name), [], []), [exactly(Tensor(LIKELY))], is_open=True)
        definitions.follow(self, definition, call, instance)

    def _make(self, made: Definition) -> None:
        instance = definitions.construct(self, made, None, made.node)
        for name in _PREPARE_A_TEST:
            if method := definitions.method_of(instance, name):
                definitions.follow(self, method.function, None, instance)
                made.walked = self.reach
        if tensors.is_module(instance):
            place = ast.copy_location(ast.Constant(None), made.node)
            tensors.convert_module(self, instance, place, exactly(Device(LIKELY)), None)
        made.attributes = dict(instance.attributes)

    def _instance_of(self, owner: Definition) -> Instance:
        """As its constructor left it, less what any other code assigns."""
        if owner.walks:
            self.reach = self.reach.within(owner.walked)
        instance = Instance(owner, owner.node)
        instance.attributes.update(owner.attributes)
        instance.attributes.update(dict.fromkeys(self.survey.rebound_attributes, UNKNOWN))
        return instance
