"""Writes each event as it happens, since a program can die at any moment."""

from __future__ import annotations

import json
import os
from typing import Any, Hashable

from .protocol.base import Incident


class Events:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._seen: set[Hashable] = set()
        self.stage = "start"

    def emit(self, event: str, /, **fields: Any) -> None:
        os.write(self._file, (json.dumps({"event": event, **fields}) + "\n").encode())

    def close(self) -> None:
        os.close(self._file)

    def is_new(self, *key: Hashable) -> bool:
        if key in self._seen:
            return False
        self._seen.add(key)
        return True

    def not_rehearsed(self, text: str) -> None:
        if self.is_new("not_rehearsed", text):
            self.emit("not_rehearsed", text=text)

    def incident(self, incident: Incident) -> None:
        self.emit("incident", kind=type(incident).__name__, fields=vars(incident))

    def enter(self, stage: str) -> None:
        self.stage = stage
        self.emit("stage", name=stage)
