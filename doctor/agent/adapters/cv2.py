"""OpenCV opens its files in C++."""

from ..adapter import Adapter, redirecting

ADAPTERS = [
    Adapter("cv2", redirecting("imwrite", 0, "filename", "replace")),
    Adapter("cv2", redirecting("imread", 0, "filename", "read")),
]
