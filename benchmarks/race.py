"""Checking contenders, and then timing them in turn."""

import contextlib
import statistics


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


def take_turns(subjects, measure, rounds):
    """Each key's `measure(subject)` in each round. That spreads a machine's drift evenly."""
    order = list(subjects)
    samples = {key: [] for key in order}
    for _ in range(rounds):
        for key in order:
            samples[key].append(measure(subjects[key]))
        order.reverse()
    return samples


def alternate(subjects, measure, rounds):
    """The least for each key."""
    return {key: min(each) for key, each in take_turns(subjects, measure, rounds).items()}


def paired_ratio(numerators, denominators):
    """The median over the rounds. Between two best rounds, shared memory's speed may halve."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def time_a_call(worker):
    """For a worker that is prepared."""
    return worker.call("seconds_per_call")


def seconds_per_call(workers, rounds):
    return alternate(workers, time_a_call, rounds)
