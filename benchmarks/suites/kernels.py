"""How fast compiled kernels run."""

import statistics

from benchmarks import chart, race, report
from benchmarks.contenders import ENTRIES, TACK
from benchmarks.problems import KERNELS

_RIVALS = ("Numba", "Taichi")
_SHARES_OF_COPY = {"streaming": 0.9, "stencil": 0.8}


def run(device, options):
    entries = [entry for entry in ENTRIES if device in entry.devices]
    peers = [entry.name for entry in entries if entry is not TACK]
    title = f"Kernels on {device}: Tack's time per call, and its speed over each peer's"
    report.heading(
        title,
        TACK.name,
        *(f"over {peer}" for peer in peers),
        "of a copy",
        "first call",
        *(["over Taichi"] if "Taichi" in peers else []),
    )
    leads, shares, copy_rate = {}, {}, None
    with race.started(entries, device) as workers:
        for name in options.kernel or KERNELS:
            problem = KERNELS[name]
            able = {
                e.name: workers[e.name] for e in entries if e.name in workers and e.solves(problem)
            }
            first_calls = race.prepare(able, problem, device)
            samples = race.take_turns(able, race.time_a_call, options.rounds)
            own = samples.pop(TACK.name)
            leads[name] = {peer: race.paired_ratio(each, own) for peer, each in samples.items()}
            ours = min(own)
            if name == "copy":
                copy_rate = problem.traffic(device) / min(map(min, [own, *samples.values()]))
            if copy_rate and problem.kind in _SHARES_OF_COPY:
                shares[name] = problem.traffic(device) / ours / copy_rate
            report.row(
                f"{name}, n = {problem.sizes[device]:,}",
                report.duration(ours),
                *(report.ratio(leads[name].get(peer), 1) for peer in peers),
                report.ratio(shares.get(name), 1),
                report.duration(first_calls[TACK.name]),
                *[
                    report.ratio(first_calls.get(p), first_calls[TACK.name])
                    for p in peers
                    if p == "Taichi"
                ],
            )
    if absent := [peer for peer in peers if peer not in workers]:
        print(f"  Not installed: {', '.join(absent)}")
    for line in cpu_verdicts(leads) if device == "cpu" else gpu_verdicts(leads, shares):
        print(f"  {line}")
    if options.charts:
        options.charts.mkdir(parents=True, exist_ok=True)
        chart.draw(leads, f"Kernels on {device}", options.charts / f"speed-{device}.png")


def cpu_verdicts(leads):
    """`leads` holds Tack's speed over each peer's, by kernel."""
    rivals = _RIVALS + ("Quadrants",) * any("Quadrants" in each for each in leads.values())
    over_rivals, over_ispc = _over(leads, rivals), _over(leads, ("ISPC",))
    fastest = f"the fastest of {', '.join(rivals)}"
    bound = _of_kind("compute")
    return [
        _mean(f"Compute-bound, over {fastest}", over_rivals, bound, 3.5),
        _mean("Compute-bound, over ISPC", over_ispc, bound, 0.9),
        _least(f"Over {fastest}", over_rivals, KERNELS, 0.95),
    ]


def gpu_verdicts(leads, shares):
    """`shares` holds Tack's bandwidth over that of the fastest copy."""
    over_c = _over(leads, ("CUDA C",))
    return [
        _mean("Over CUDA C", over_c, KERNELS, 1.0),
        _least("Over CUDA C", over_c, KERNELS, 0.8),
        *(
            _least(f"Share of a copy's bandwidth, {kind}", shares, _of_kind(kind), target)
            for kind, target in _SHARES_OF_COPY.items()
        ),
    ]


def _of_kind(kind):
    return [name for name, problem in KERNELS.items() if problem.kind == kind]


def _over(leads, peers):
    """The lead over the fastest of `peers`, for the kernels that they all ran."""
    complete = {name: each for name, each in leads.items() if each.keys() >= set(peers)}
    return {name: min(each[peer] for peer in peers) for name, each in complete.items()}


def _mean(subject, figures, names, target):
    if not figures.keys() >= set(names):
        return f"{subject}, geometric mean: not all of it ran"
    mean = statistics.geometric_mean(figures[name] for name in names)
    return f"{subject}, geometric mean: {_judged(mean, target)}"


def _least(subject, figures, names, target):
    if not figures.keys() >= set(names):
        return f"{subject}, least: not all of it ran"
    worst = min(names, key=figures.get)
    return f"{subject}, least ({worst}): {_judged(figures[worst], target)}"


def _judged(figure, target):
    return f"{figure:.2f}   {report.verdict(f'>= {target}', figure >= target)}"
