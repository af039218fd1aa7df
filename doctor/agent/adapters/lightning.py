"""Lightning asks for the processor before it offers a device."""

import platform
from typing import Any

from ..adapter import Adapter, Context


def _name_processor(_: Any, context: Context) -> None:
    """Each of Lightning's packages imports this module before it asks."""
    if context.request.virtual and context.request.device.processor:
        platform.processor = lambda: str(context.request.device.processor)


ADAPTERS = [Adapter("lightning_utilities", _name_processor)]
