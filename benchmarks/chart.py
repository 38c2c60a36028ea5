"""A picture of Tack's speed over each peer's."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

_MARKERS = "osD^"


def draw(leads, title, path):
    """`leads` holds the ratios by kernel, and then by peer."""
    figure = Figure(figsize=(7.5, 1.3 + 0.27 * len(leads)), layout="constrained")
    axes = figure.subplots()
    peers = dict.fromkeys(peer for each in leads.values() for peer in each)
    for peer, marker in zip(peers, _MARKERS, strict=False):
        points = [(each[peer], row) for row, each in enumerate(leads.values()) if peer in each]
        axes.scatter(*zip(*points, strict=True), marker=marker, label=f"over {peer}", zorder=3)
    ratios = [ratio for each in leads.values() for ratio in each.values()]
    ticks = [2.0**k for k in range(-6, 9) if min([*ratios, 1]) / 2 < 2.0**k < max([*ratios, 1]) * 2]
    axes.set(xscale="log", title=title, xlabel="Tack's speed over the peer's")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(leads)), list(leads))
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="0.9")
    figure.legend(loc="outside lower center", ncols=len(peers) or 1, frameon=False)
    figure.savefig(path, dpi=100)
