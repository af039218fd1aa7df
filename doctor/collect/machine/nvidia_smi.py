"""Asks nvidia-smi for the GPUs and the driver, which works where torch cannot see them."""

import csv
import os
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from ...facts import Gpu
from ...knowledge.gpus import identify
from ..processes.watch import run_watched

TIMEOUT_SECONDS = 10
_QUERY = "--query-gpu=index,uuid,name,memory.total,driver_version"
_UNKNOWN_FIELD = 2  # its exit status
_OFF_THE_PATH = (
    "/usr/lib/wsl/lib/nvidia-smi",
    r"C:\Program Files\NVIDIA Corporation\NVSMI\nvidia-smi.exe",
)


class Survey(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    uuids: tuple[str, ...] = ()
    driver: Version | None = None
    problem: str | None = None

    def visible(self, selection: str | None) -> tuple[Gpu, ...]:
        """Under this CUDA_VISIBLE_DEVICES, of which CUDA ignores all after an invalid entry."""
        if selection is None:
            return self.gpus
        chosen: list[int] = []
        for entry in map(str.strip, selection.split(",")):
            if entry.startswith("MIG-"):  # a slice of a card that the query does not name
                return self.gpus[:1]
            named = (
                index
                for index, uuid in enumerate(self.uuids)
                if entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry))
            )
            if (index := next(named, None)) is None:
                break
            if index in chosen:
                return ()
            chosen.append(index)
        return tuple(self.gpus[index] for index in chosen)


def survey_gpus() -> Survey:
    """Empty where there is no nvidia-smi. Its failure is a `problem`, and never raised."""
    tool = shutil.which("nvidia-smi") or next(filter(os.path.isfile, _OFF_THE_PATH), None)
    if not tool:
        return Survey()
    # Old drivers reject compute_cap; the name then tells the capability.
    for extra in (",compute_cap", ""):
        command = [tool, _QUERY + extra, "--format=csv,noheader"]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            log = Path(folder, "log")
            try:
                ending = run_watched(command, {}, log, TIMEOUT_SECONDS)
            except OSError as error:
                return Survey(problem=f"nvidia-smi cannot start: {error.strerror}")
            said = log.read_text(errors="replace")
        if ending.code != _UNKNOWN_FIELD:
            break
    if ending.code is None:
        return Survey(problem=f"nvidia-smi gave no answer in {TIMEOUT_SECONDS} seconds")
    survey = parse_gpus(said)  # one GPU that has fallen off the bus does not hide the others
    if ending.code == 0 and survey.gpus:
        return survey
    complaints = (line for line in said.splitlines() if line.strip() and not line[0].isdigit())
    complaint = next(complaints, "").strip()[:300]
    return survey._replace(problem=complaint or f"nvidia-smi {ending.reason}")


def parse_gpus(text: str) -> Survey:
    """From nvidia-smi's rows. Any other line is passed over."""
    gpus, uuids, driver = [], [], None
    for row in csv.reader(text.replace("\0", "").splitlines(), skipinitialspace=True):
        if len(row) < 5 or not row[0].isdigit():
            continue
        memory = re.match(r"\d+", row[3])
        gpu = replace(identify(row[2]), memory_bytes=int(memory[0]) * 2**20 if memory else None)
        if stated := re.fullmatch(r"(\d+)\.(\d+)", "".join(row[5:]).strip()):
            gpu = replace(gpu, capability=(int(stated[1]), int(stated[2])), verified=True)
        gpus.append(gpu)
        uuids.append(row[1])
        if re.fullmatch(r"\d+(\.\d+)*", row[4].strip()):
            driver = Version(row[4])
    return Survey(tuple(gpus), tuple(uuids), driver)
