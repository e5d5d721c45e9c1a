"""Real programs that use several OpenCL queues, or an out-of-order one, with tiny inputs."""

import os
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

CACHE = Path(os.environ.get("GPUTRACE_CACHE") or Path.home() / ".cache/gputrace")


@dataclass
class Program:
    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    needs: tuple[Path, ...] = ()


OPENMM = """
import openmm as mm
system = mm.System()
system.setDefaultPeriodicBoxVectors((2, 0, 0), (0, 2, 0), (0, 0, 2))
force = mm.NonbondedForce()
force.setNonbondedMethod(force.PME)
force.setPMEParameters(3, 8, 8, 8)
for atom in range(8):
    system.addParticle(20)
    force.addParticle((-1) ** atom, 0.3, 0.5)
system.addForce(force)
integrator = mm.VerletIntegrator(0.001)
context = mm.Context(system, integrator, mm.Platform.getPlatformByName("OpenCL"))
context.setPositions([(atom % 2, atom // 2 % 2 * 0.9, atom // 4 * 0.8) for atom in range(8)])
integrator.step(3)
print(round(context.getState(getEnergy=True).getPotentialEnergy()._value))
"""


def openmm() -> Program:
    """Its particle mesh Ewald method runs on a queue of its own."""
    command = [str(CACHE / "openmm/bin/python"), "-c", OPENMM]
    return Program("OpenMM", command, {"LATE_VENDOR": "NVIDIA"})


def pyopencl(module: str, test: str) -> Program:
    """One of its own tests, in which arrays pass events along an out-of-order queue."""
    folder = CACHE / "pyopencl-tests/usr/share/doc/python-pyopencl-doc/examples"
    script = (
        f"import pyopencl, {module}\n"
        f"{module}.test_outoforderqueue_{test}(lambda: pyopencl.create_some_context(False))"
    )
    needs = folder, *(Path("/usr/lib/python3/dist-packages", n) for n in ("pyopencl", "pytest"))
    command = ["/usr/bin/python3", "-c", script]
    return Program(f"pyopencl {test}", command, {"PYTHONPATH": str(folder)}, needs)


def starpu(example: str, *arguments: str, cpus: int = 0, devices: int = 1) -> Program:
    """It has queues for kernels, uploads and downloads, and orders them from the host."""
    folder = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "starpu/examples")
    env = {
        "POCL_DEVICES": " ".join(["pthread"] * devices),
        "STARPU_NCPU": str(cpus),
        "STARPU_NOPENCL": str(devices),
        "STARPU_OPENCL_ON_CPUS": "1",
        "STARPU_WORKERS_NOBIND": "1",
    }
    return Program(f"StarPU {example}", [str(folder / example), *arguments], env)


PROGRAMS = [
    *(pyopencl("test_array", test) for test in ("get", "copy", "indexing", "reductions")),
    pyopencl("test_clmath", "clmath"),
    *map(starpu, ("block", "matvecmult", "vector_scal")),
    starpu("complex", cpus=1),
    starpu("fblock", devices=2),
    starpu("incrementer", "-i", "3"),
    openmm(),
]
