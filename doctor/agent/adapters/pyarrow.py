"""Arrow maps its files in C++."""

from ..adapter import Adapter, redirecting

ADAPTERS = [Adapter("pyarrow", redirecting("memory_map", 0, "path", "by mode"))]
