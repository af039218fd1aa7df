"""h5py opens its files in C."""

from ..adapter import Adapter, redirecting

ADAPTERS = [Adapter("h5py", redirecting("File.__init__", 1, "name", "by mode"))]
