"""Compiling in the background, in processes that fork, exit or lose their assistant."""

import os
import re

import pytest
from support.processes import run_script

_JOBS = """
import os, time

def process(parts):
    return [str(os.getpid()).encode(), *parts]

def endless(parts):
    open(parts[0], "w").write(str(os.getpid()))
    time.sleep(1000)

def hold(parts):
    pipe = open(parts[0], "wb", buffering=0)
    pipe.write(b"x")
    time.sleep(100)

def crash(parts):
    os._exit(7)

def fail(parts):
    raise ValueError("no good")
"""

_PRELUDE = """
import os, sys, time, warnings
import jobs
from tack.runtime.background import assistants, tasks

def start(name, *parts):
    return tasks.Task(f"do {name}", lambda: assistants.call(jobs, name, parts))

def outcome(task):
    assert task.is_done in (False, True)
    tasks.wait()
    return task.result()
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "jobs.py").write_text(_JOBS)
    return lambda script: run_script(tmp_path, script, prelude=_PRELUDE)


def test_an_assistant_does_the_work_and_its_failures_come_back(run):
    output = run("""
        pid, data = outcome(start("process", b"x" * 300_000))
        assert int(pid) != os.getpid() and data == b"x" * 300_000
        warnings.simplefilter("always")
        assert outcome(start("fail")) is None and outcome(start("crash")) is None

        sys.executable = "/an/application"
        tasks._MOST_THREADS = 1
        assistants.dismiss_all, assistants._processes = lambda: None, {}
        assert int(outcome(start("process"))[0]) == os.getpid()
        start("fail")  # Nobody asks for its result.
        tasks.wait()
    """)
    assert re.search("RuntimeWarning: Tack could not do fail.*ValueError: no good", output)
    assert re.search("RuntimeWarning: Tack could not do crash.*status 7", output)
    assert output.splitlines()[-1].startswith("Tack could not do fail")


def test_neither_a_fork_nor_the_exit_waits_for_an_assistant(run, tmp_path):
    output = run(f"""
        warnings.simplefilter("ignore", DeprecationWarning)
        path = {str(tmp_path / "pid")!r}
        tasks._MOST_THREADS = 1
        start("endless", path.encode())
        queued = start("process")
        while not (os.path.exists(path) and open(path).read()):
            time.sleep(0.01)
        if (child := os.fork()) == 0:
            sys.exit(outcome(queued) is None)
        assert os.waitpid(child, 0)[1] == 0 and not queued.is_done
        print(open(path).read())
    """)
    with pytest.raises(ProcessLookupError):
        os.kill(int(output), 0)


def test_a_busy_assistant_ends_with_a_program_that_is_killed(run):
    run("""
        import select, signal
        path = os.path.join(os.path.dirname(jobs.__file__), "pipe")
        os.mkfifo(path)
        if (child := os.fork()) == 0:
            outcome(start("hold", path.encode()))
        pipe = open(path, "rb", buffering=0)
        assert pipe.read(1) == b"x"
        os.kill(child, signal.SIGKILL)
        assert select.select([pipe], [], [], 30)[0] and not pipe.read(1)
    """)


def test_an_assistant_takes_no_stray_file_for_a_module(run, tmp_path):
    for folder, name in ("data", "numpy"), ("tools", "subprocess"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{name}.py").write_text("raise SystemExit")
    run(f"""
        os.chdir({str(tmp_path / "data")!r})
        sys.path[:0] = "", {str(tmp_path / "tools")!r}
        os.environ["PYTHONPATH"] = "."
        assert int(outcome(start("process"))[0]) != os.getpid()
    """)


def test_an_assistant_tunes_a_draft_and_no_later_call_compiles_in_the_program(tmp_path):
    run_script(
        tmp_path,
        """
        from tack.backends.cpu import tuning
        from tack.runtime import jit
        from tack.runtime.background import tasks

        @tack.kernel
        def add_one(x):
            for i in range(len(x)):
                x[i] += 1

        add_one._definition.is_library, tuning.PATIENCE_SECONDS = True, 0
        x = tack.zeros(100, tack.i32)
        add_one(x)
        jit.Jit.assemble = None
        for _ in range(12):
            add_one(x)
            tasks.wait()
        assert type(add_one.__call__) is type(len) or x.device.type == "metal"
        assert_array_equal(x.numpy(), 13)
        """,
        TACK_CACHE="off",
        PYTHONWARNINGS="error::RuntimeWarning",
    )
