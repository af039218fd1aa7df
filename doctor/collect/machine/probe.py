"""Imports torch in a subprocess, and runs a small kernel on each GPU that is asked about."""

from collections.abc import Iterable
from dataclasses import replace

from ...facts import Environment, Gpu, Probe, seen
from ..processes.agent_run import Event, run_agent
from ..processes.events import failure_of, incident_of

# A short --timeout is meant for the model. A cold import of torch must not be taken for a hang.
LEAST_IMPORT_SECONDS = 60


def probe_torch(
    environment: Environment, timeout: float, gpus: Iterable[int] = (0,)
) -> Environment:
    """What torch says of itself replaces what its files said."""
    if environment.torch is None:
        return environment
    request = {"task": "probe", "gpus": sorted(set(gpus))}
    run = run_agent(environment.interpreter.executable, request, max(timeout, LEAST_IMPORT_SECONDS))
    loaded, devices = run.last("incident"), run.last("devices")
    if loaded is None:
        return replace(environment, probe=Probe(failure_of(run)))
    said = incident_of(loaded)
    assert isinstance(said, seen.TorchLoaded)
    environment, stop = with_build(environment, said), str(failure_of(run))
    if devices is None:
        probe = Probe(cuda_problem=stop, mps_problem=stop, numpy_works=said.numpy)
        return replace(environment, probe=probe)
    found = tuple(map(_gpu, devices["gpus"]))
    # A kernel that began and never reported took the process with it.
    kernels = {event["gpu"]: event.get("problem", stop) for event in run.of_kind("kernel")}
    probe = Probe(
        None,
        len(found),
        devices["cuda_problem"],
        devices["mps_problem"] is None,
        devices["mps_problem"],
        kernels,
        said.numpy,
    )
    return replace(environment, probe=probe, gpus=found or environment.gpus)


def with_build(environment: Environment, said: "seen.TorchLoaded") -> Environment:
    assert environment.torch
    build = replace(
        environment.torch,
        version=said.version,
        cuda=said.cuda,
        hip=said.hip,
        mps=said.mps,
    )
    if said.arches:
        build = replace(build, arches=tuple(said.arches), catalogued=False, verified=True)
    return replace(environment, torch=build)


def _gpu(said: Event) -> Gpu:
    capability = None if said["gfx"] else (said["major"], said["minor"])
    return Gpu(said["name"], capability, said["memory"], gfx=said["gfx"])
