"""What the user asked for, whether by flags, by configuration or from Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from packaging.version import Version

from ..collect.rehearsal.options import RehearsalOptions
from ..collect.targets import resolve_target
from ..engine.policy import Policy
from ..facts import Environment, FailOn, Target
from ..knowledge.backends import Device, best_device

if TYPE_CHECKING:
    from ..collect.rehearsal.model_request import ModelRequest

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    devices: Sequence[Device] = ()
    model: "ModelRequest | None" = None
    python: str | None = None
    torch: Version | None = None
    macos: Version | None = None
    memory: int | None = None  # of a virtual target, in bytes
    local: bool = False
    online: bool = False
    static: bool = False
    deep: bool = False
    recorded: str | None = None
    requirements: str | None = None
    timeout: float = 300
    fail_on: FailOn = "error"
    options: RehearsalOptions = RehearsalOptions()
    other_models: Sequence["ModelRequest"] = ()
    mend: Literal["fix", "diff"] | None = None
    policy: Policy = field(default_factory=Policy)

    def with_devices_for(self, environment: Environment) -> "Request":
        return replace(self, devices=self.devices or [best_device(environment)])

    def targets(self, environment: Environment) -> list[Target]:
        return [
            resolve_target(device, environment, self.torch, self.macos, self.local, self.memory)
            for device in dict.fromkeys(self.with_devices_for(environment).devices)
        ]
