import contextlib
import gc
import os
import tempfile
from pathlib import Path

import hypothesis
import jax
import matplotlib
import numpy as np
import pytest

import chaosjax as cj
from chaosjax.core import devices, loops, scalarize

# The workers inherit this. Each has one core, where BLAS threads would spin waiting for another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Nor would it gain from compiling in parallel parts, which is more work in all.
_flags = "--xla_cpu_parallel_codegen_split_count=1"
# The default emitters of JAX 0.10 compile a small kernel several times slower than its older ones.
_flags += " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_FLAGS", _flags)
# Tracing makes many small objects, and collecting them as often as usual slows the suite.
gc.set_threshold(100_000)
matplotlib.use("Agg")
# The workers share any GPU. Without one, a second CPU device lets the first stand in for it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")

_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **details: _compiled.append(details) if "backend_compile" in event else None
)


def pytest_configure(config):
    """Let the workers and their subprocesses share each compiled program for this one run."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        config.add_cleanup(directory.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = directory.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.02"
        jax.config.update("jax_compilation_cache_dir", directory.name)


def pytest_sessionfinish():
    gc.freeze()  # Collecting JAX's caches would outlast the time that a worker has to exit.


@pytest.fixture(scope="module", autouse=True)
def effort(request):
    """Tiny runs mostly compile, so only modules of long ones ask for XLA's usual optimisation."""
    hasty = not getattr(request.module, "OPTIMISED", False)
    jax.config.update("jax_disable_most_optimizations", hasty)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(hasty)
    yield
    # Each compiled kernel holds memory maps, and Linux kills a process that has 65,530.
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()


@pytest.fixture
def host_and_accelerator(monkeypatch):
    """The CPU and the accelerator. Without a real one, the default CPU device is declared one."""
    if jax.default_backend() == "cpu":
        monkeypatch.setattr(devices, "is_accelerator", lambda device: device.id == 0)
    devices.get_host_and_accelerator.cache_clear()
    yield devices.get_host_and_accelerator()
    devices.get_host_and_accelerator.cache_clear()


@pytest.fixture
def use_accelerator(host_and_accelerator, monkeypatch):
    """Make the accelerator the default device, with scalar programs even if it is a CPU."""
    monkeypatch.setattr(loops, "platform_dependent", lambda cpu, default: default())
    if jax.default_backend() == "cpu":  # JAX 0.10 cannot run deeper kernels there.
        monkeypatch.setattr(scalarize, "KERNEL_OPERATIONS", 900)
    with jax.default_device(host_and_accelerator[1]):
        yield


@pytest.fixture
def compilations():
    """A context manager that gives the list of what XLA compiled inside it."""

    @contextlib.contextmanager
    def watch():
        before, seen = len(_compiled), []
        yield seen
        seen.extend(_compiled[before:])

    return watch


# These two use plain loops. Compiled, their rounding and so their orbits would vary with the CPU,
# and with the effort of whichever module asked first.
@pytest.fixture(scope="session")
def henon_x():
    x = [0.1, 0.1]
    for _ in range(3098):
        x.append(1 - 1.4 * x[-1] * x[-1] + 0.3 * x[-2])
    return cj.Series(x[100:], names=["x"])


@pytest.fixture(scope="session")
def rossler_run():
    def field(w):
        return np.array([-w[1] - w[2], w[0] + 0.2 * w[1], 0.2 + w[2] * (w[0] - 5.7)])

    rows, h = [np.array([-5.75, -1.6, 0.02])], 0.02
    for _ in range(3499 * 5):
        a = field(w := rows[-1])
        b = field(w + h / 2 * a)
        c = field(w + h / 2 * b)
        rows.append(w + h / 6 * (a + 2 * b + 2 * c + field(w + h * c)))
    return cj.Series(np.array(rows[::5][500:]), dt=0.1, names=["x", "y", "z"])


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("CHAOSJAX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CHAOSJAX_DATA does not name the folder of measured series")
    return Path(folder)
