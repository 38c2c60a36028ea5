"""Checking contenders, and then timing them in turn."""

import contextlib


@contextlib.contextmanager
def started(entries, device):
    """A worker for each entry that is installed, by name."""
    with contextlib.ExitStack() as stack:
        yield {
            entry.name: stack.enter_context(entry.start(device))
            for entry in entries
            if entry.is_installed
        }


def solve_checked(worker, name, problem):
    """Solve a small case, and compare it with NumPy's answer. Gives the seconds the call took."""
    result, seconds = worker.call("solve", problem.name, "check")
    problem.compare(result, problem.expected("check"), f"{name} against NumPy")
    return seconds


def prepare(workers, problem, device):
    """Check each worker against NumPy on a small case, and against the first at full size.

    Gives the seconds of each one's first call, which compiles.
    """
    first_calls = {name: solve_checked(worker, name, problem) for name, worker in workers.items()}
    first, *others = workers
    expected, _ = workers[first].call("solve", problem.name, device)
    for name in others:
        result, _ = workers[name].call("solve", problem.name, device)
        problem.compare(result, expected, f"{name} against {first}")
    return first_calls


def alternate(subjects, measure, rounds):
    """The least `measure(subject)` for each key. Taking turns spreads a machine's drift evenly."""
    order = list(subjects)
    samples = {key: [] for key in order}
    for _ in range(rounds):
        for key in order:
            samples[key].append(measure(subjects[key]))
        order.reverse()
    return {key: min(each) for key, each in samples.items()}


def seconds_per_call(workers, rounds):
    """For workers that are prepared."""
    return alternate(workers, lambda worker: worker.call("seconds_per_call"), rounds)
