"""Threads, processes, memory, caches and interrupts."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import binary

import rankedrange as rr

FIT = """
import hashlib, numpy as np, rankedrange as rr
rng = np.random.default_rng(0)
X = rng.normal(size=(60_000, 150))
result = rr.solve(rr.AoRRProblem(X, X[:, 0] + rng.normal(size=len(X)) > 0, 0.8, 0.1), tol=1e-2, random_state=0)
print(hashlib.sha256(result.coef).hexdigest(), result.objective)
"""
KERNELS = """
import sys
modules = [module for name, module in sys.modules.items() if name.startswith("rankedrange")]
kernels = [k for module in modules for k in vars(module).values() if hasattr(k, "py_func")]
assert kernels
"""


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def fit(X, y):
    return rr.solve(rr.AoRRProblem(X, y, 0.8, 0.1), "sgd", tol=1e-2, random_state=0).coef


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_number_of_threads():
    names = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
    assert len({python(FIT, **dict.fromkeys(names, count)) for count in "13"}) == 1


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    fit(*binary())
    count = "print(sum(sum(k.stats.cache_misses.values()) for k in kernels))"
    assert python(FIT + KERNELS + count).split()[-1] == "0"


@pytest.mark.slow
def test_it_runs_with_nowhere_to_write_a_cache():
    # With no locator, Numba raises just as it does when every cache folder is read-only.
    setup = "from numba.core import caching\ncaching.CacheImpl._locator_classes = []\n"
    use = "import rankedrange as rr\nprint(rr.AoRRProblem([[0.], [1.]], [0, 1]).objective([0.]))"
    value, folder = python(setup + use + KERNELS + "print(*{k.stats.cache_path for k in kernels})").split()
    assert float(value) == pytest.approx(np.log(2), rel=1e-15) and folder == "None"


def test_the_core_imports_no_optional_package():
    code = "import sys, rankedrange\nprint(*{'torch', 'sklearn', 'matplotlib', 'pandas'} & set(sys.modules))"
    assert python(code).strip() == ""


@pytest.mark.parametrize("workers", ["threading", "loky", "multiprocessing"])
@pytest.mark.slow
def test_parallel_fits_after_a_fit_in_the_parent(workers):
    X, y = binary(50_000, 100)
    expected = fit(X, y)
    for coef in joblib.Parallel(2, backend=workers, timeout=120)(joblib.delayed(fit)(X, y) for _ in range(2)):
        np.testing.assert_array_equal(coef, expected)


@pytest.mark.slow
def test_a_read_only_memmap_is_used_in_place(tmp_path):
    X, y = binary(300_000, 100)
    np.save(tmp_path / "X.npy", X)
    expected, mapped = fit(X, y), np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    coef, peak = fit(mapped, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(coef, expected)
    assert peak < X.nbytes / 4


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_an_endless_solve():
    code = """
import signal, numpy as np, rankedrange as rr
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(50_000, 50))
schedule = lambda epoch: print(flush=True) or 1 if epoch == 2 else 1
rr.solve(rr.AoRRProblem(X, X[:, 0] > 0), rr.SGD(epochs=10**9, schedule=schedule))
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


@pytest.mark.parametrize("late", [39, 40])
@pytest.mark.slow
def test_columns_that_only_the_last_rows_use_are_kept(late):
    columns = np.append(np.arange(450_000) % 10, 10 + np.arange(late))
    X = sp.csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), 100))
    problem = rr.AoRRProblem(X, 1.0 + columns, loss="squared", alpha=1e-12, fit_intercept=False)
    expected = np.arange(1, 101) * (np.arange(100) < 10 + late)
    np.testing.assert_allclose(rr.solve(problem, "newton", init="zeros").coef, expected, rtol=1e-3)


def test_empty_columns_cost_nothing_and_change_nothing(any_backend):
    X, y = binary()
    wide = sp.csr_array(
        (X.ravel(), np.tile([5, 999, 70_000, 2**20 - 1], 200), 4 * np.arange(201)), (200, 2**20)
    )
    options = {"init": "average", "random_state": 0}
    expected = rr.solve(rr.AoRRProblem(sp.csr_array(X), y, 0.8, 0.1), any_backend, **options)
    rr.solve(rr.AoRRProblem(wide, y, 0.8, 0.1), any_backend, **options)  # compiles for its 64-bit indices
    tracemalloc.start()
    problem = rr.AoRRProblem(wide, y, 0.8, 0.1)
    result, peak = rr.solve(problem, any_backend, **options), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(result.coef[result.coef != 0], expected.coef)
    assert peak < 5 * result.coef.nbytes and rr.verify(problem, result).ok
    held = rr.solve(problem, any_backend, **options | {"validation": (wide, y)})
    assert held.validation_score == np.mean((held.decision_function(wide) > 0) == y)


def test_work_beyond_the_memory_is_refused_at_once():
    X, ids = np.ones((1_000_000, 1)), np.arange(1_000_000)
    labels = sp.eye_array(1_000_000, format="csr")
    with pytest.raises(
        MemoryError, match="1,000,000 scores a row needs about [0-9,]+ GB.*drop the rare labels"
    ):
        rr.AoRRProblem(X, ids)
    for call in (rr.TKMLProblem, rr.TKMLClassifier().fit, rr.TopKClassifier().fit):
        with pytest.raises(
            MemoryError, match="1,000,000 scores a row would take hours.*drop the rare labels"
        ):
            call(X, labels)
        with pytest.raises(MemoryError, match="coefficients take 8,000.0 GB.*drop the rare labels"):
            call(labels[:100], labels[:100])


@pytest.mark.slow
def test_every_backend_runs_without_the_compiler():
    """One step, since at its end labels tie, and rounding then decides which critical point is reached."""
    code = """
import math, numpy as np, rankedrange as rr
from helpers import binary, regression, tags
own = rr.MarginLoss(lambda t: math.pow(max(1 - t, 0.0), 2), lambda t: -2 * max(1 - t, 0.0))
for problem, backend in [
    (rr.AoRRProblem(*binary(30, 2), m=2), "exact"),
    (rr.AoRRProblem(*binary(30, 2), m=2, loss=own), "newton"),
    (rr.AoRRProblem(*regression(30, 2), loss="absolute"), "sgd"),
    (rr.TKMLProblem(*tags(20, 6, 18), 3, 0.01), "sgd"),
    (rr.TKMLProblem(*tags(20, 6, 18), 2, 0.01, loss="smooth"), "lbfgs"),
]:
    print(rr.solve(problem, backend, init="average", tol=0.01, max_iter=1, random_state=0).objective)
"""
    plain, compiled = (
        subprocess.check_output(
            [sys.executable, "-c", code],
            env=os.environ | {"NUMBA_DISABLE_JIT": off},
            cwd=os.path.dirname(__file__),
        )
        for off in "10"
    )
    assert list(map(float, plain.split())) == pytest.approx(list(map(float, compiled.split())), rel=1e-5)


@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate cannot be limited")
def test_threads_share_the_blas_limit_without_waiting_and_the_last_lifts_it():
    """Through the limit itself, since a solve cannot be paused at a chosen point inside it."""
    code = """
import threading, threadpoolctl
from rankedrange._support.threads import serial_blas
def show():
    print(max(each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"))
inside, alone = threading.Event(), threading.Event()
def outlast():
    with serial_blas():
        inside.set()
        alone.wait(60)
        show()
show()
with serial_blas():
    (other := threading.Thread(target=outlast)).start()
    assert inside.wait(60)
alone.set()
other.join()
show()
"""
    before, during, after = python(code, OPENBLAS_NUM_THREADS="2", MKL_NUM_THREADS="2").split()
    assert (during, after) == ("1", before)


@pytest.mark.parametrize("rows", [1, 4000, 4001, 5000, 12_345])
def test_a_pass_reads_each_row_once(rows):
    X = np.random.default_rng(0).random((rows, 1000), dtype=np.float32)
    y, coef = np.arange(rows) % 7.0, np.linspace(-1, 1, 1000)
    problem, errors = rr.AoRRProblem(X, y, loss="squared", alpha=0), X @ coef - y
    np.testing.assert_allclose(problem.losses(coef), errors**2, atol=1e-9)
    np.testing.assert_allclose(problem.subproblem((coef, 0)).gradient(coef)[0], 2 * errors @ X / rows)


def test_passes_use_no_more_threads_than_the_process_may(monkeypatch):
    problem = rr.AoRRProblem(np.ones((32_000, 1000), np.float32), np.arange(32_000) % 2)
    before, start, running = threading.active_count(), threading.Thread.start, [0]

    def counted(thread):
        running.append(threading.active_count() + 1 - before)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", counted)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    for cores, allowed in (1, [0]), (3, [2, 3]):
        monkeypatch.setattr(joblib, "cpu_count", lambda cores=cores: cores)
        for _ in range(3):
            problem.losses(np.ones(1000))
        assert max(running) in allowed


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": "500000000"}),
        ("0::/", {"memory.max": "500000000"}),
        ("5:cpu:/a\n4:memory:/hidden/box\n0::/", {"memory/memory.limit_in_bytes": "500000000"}),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.slow
def test_the_memory_guard_sees_a_containers_limit(groups, files, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    code = """
import builtins, io, os, numpy as np, rankedrange as rr
def redirected(file, *args, real=open, **options):
    return real(f"{os.environ['ROOT']}{file}" if "/cgroup" in str(file) else file, *args, **options)
builtins.open = io.open = redirected
try:
    rr.AoRRProblem(np.ones((100_000, 1)), np.arange(100_000) % 100)
except MemoryError as error:
    print(error)
"""
    assert "may use 0.5 GB" in python(code, ROOT=str(tmp_path))


@pytest.mark.parametrize("name", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_memory_guard_sees_the_limit_of_the_process(name, monkeypatch):
    resource = pytest.importorskip("resource")
    limits = {getattr(resource, name): 600_000_000}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits.get(kind, resource.RLIM_INFINITY),) * 2)
    with pytest.raises(MemoryError, match="may use 0.6 GB"):
        rr.AoRRProblem(np.ones((100_000, 1)), np.arange(100_000) % 100)  # it needs 800 MB


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_a_callee_in_another_file_changes(tmp_path):
    """Through the package's own decorators, since no user edits its kernels."""
    caller = "from callee import factor\n@compiled\ndef kernel(x):\n    return factor() * x\n"
    imports = "from rankedrange._support.compiling import compiled, inner\n"
    (tmp_path / "caller.py").write_text(imports + caller)
    for factor in (2, 30):
        (tmp_path / "callee.py").write_text(f"{imports}@inner\ndef factor():\n    return {factor}\n")
        code = f"import sys\nsys.path.append({str(tmp_path)!r})\nimport caller\nprint(caller.kernel(1))"
        assert int(python(code)) == factor
