"""The host, which every machine has."""

from dataclasses import replace

from ...facts import Environment, Target
from .backend import Backend


class Cpu(Backend):
    name = kind = "cpu"
    log_words = r'_cpu_?"|CPUAllocator'
    systems = ("Linux", "Windows", "Darwin")
    is_host = True

    def is_on(self, environment: Environment) -> bool:
        return True

    def on_machine(self, target: Target, environment: Environment) -> Target:
        return replace(target, present=environment.imports_cleanly("torch"))


BACKEND = Cpu()
