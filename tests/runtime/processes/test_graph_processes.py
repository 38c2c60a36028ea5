"""Graphs among signals, threads and forks."""

import pytest
from support.engines import DEVICE
from support.processes import run_script

SETUP = """
    import signal, threading, time

    @tack.kernel
    def bump(x):
        for i in range(len(x)):
            x[i] += 1

    x = tack.zeros(4, tack.i32)
    with tack.Graph() as graph:
        bump(x)
    graph.launch(3)
"""


def test_ctrl_c_ends_a_launch_that_has_left_the_gil_free(tmp_path):
    body = """
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @tack.kernel
        def spin(x):
            for i in range(len(x)):
                while x[i] % 2 == 1:
                    x[i] = x[i] * 3

        def interrupt(graph):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                graph.launch(2**62)
            except KeyboardInterrupt:
                return
            raise AssertionError("it finished")

        interrupt(graph)
        if x.device.type == "cpu":
            wide = tack.zeros(200_000, tack.i32)
            with tack.Graph() as endless:
                spin(wide)
            interrupt(endless)  # Between its launches.
            wide.fill(1)
            interrupt(endless)  # Within one.
        x.fill(0)
        graph.launch(5)
        assert x[0] == 5
    """
    run_script(tmp_path, SETUP, body, TACK_CPU_THREADS="3")


@pytest.mark.skipif(DEVICE == "metal", reason="a child cannot fork from Objective-C")
def test_a_forked_child_runs_its_calls_and_the_cpus_graphs(tmp_path):
    body = """
        def in_the_child():
            host = np.zeros(2, np.int32)
            with tack.device("cpu"):
                bump(host)
            assert host.tolist() == [1, 1]
            try:
                graph.launch(2)
            except RuntimeError as error:
                return "spawn" in str(error) and x.device.type != "cpu"
            return x[0] == 5

        with tack.Graph():
            if not (child := os.fork()):
                is_right = in_the_child()
                del graph
                os._exit(not is_right)
        assert os.waitpid(child, 0)[1] == 0
        graph.launch(1000)  # And the process exits with it queued.
    """
    run_script(tmp_path, SETUP, body)
