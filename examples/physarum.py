"""Two slime moulds grow networks, after the model of Physarum by J. Jones (2010).

Each agent smells ahead, turns, steps and leaves a mark. One kernel moves both colonies: the
second is a subclass, with other constants and another taste. Marks are counted in integers, which
add up alike in any order, so the digest is the same on every device.
"""

import argparse
import hashlib
import math
import sys
from pathlib import Path

import numpy as np
from matplotlib.image import imsave
from tqdm import tqdm

import tack
from tack import random


@tack.device_class
class Trail:
    """A scent on a plane that wraps around. Kernels index it by position."""

    persistence = 0.7  # The share that outlasts a step.

    def __init__(self, width, height):
        self.width, self.height = width, height
        self.scent, self.spare = tack.zeros((height, width)), tack.zeros((height, width))
        self.marks = tack.zeros((height, width), tack.i32)

    @tack.func
    def cell(self, position):
        # `int` would give 64 bits, whose remainder is slower.
        return tack.i32(tack.floor(position.yx)) % [self.height, self.width]

    @tack.func
    def __getitem__(self, position):
        return self.scent[self.cell(position)]

    @tack.func
    def mark(self, position):
        self.marks[self.cell(position)] += 1

    @tack.kernel
    def spread(self):
        """Takes up the new marks, then blurs the scent and lets it fade."""
        size = tack.vec2(self.height, self.width)
        for cell in tack.ndindex(size):
            self.spare[cell], self.marks[cell] = self.scent[cell] + self.marks[cell], 0
        for cell in tack.ndindex(size):
            total = sum(self.spare[(cell + way - 1) % size] for way in tack.ndindex(3, 3))
            self.scent[cell] = total * (self.persistence / 9)


@tack.device_class
class Colony:
    """Agents that follow their own trail. Numbers on the class are compiled in."""

    reach = 24.0  # In cells, as the stride is.
    stride = 2.5
    glance = math.radians(25)  # Between straight ahead and either side's sensor.
    turn = math.radians(60)

    def __init__(self, trail, count, seed):
        rng = np.random.default_rng(seed)
        self.trail, self.seed = trail, seed
        places = rng.uniform(0, (trail.width, trail.height), (count, 2))
        self.positions = tack.array(places, tack.vec2)
        self.headings = tack.array(rng.uniform(0, math.tau, count), tack.f32)

    @tack.func
    def appeal(self, position):
        return self.trail[position]

    @tack.func
    def smell(self, i, side):
        angle = self.headings[i] + side * self.glance
        return self.appeal(self.positions[i] + self.reach * direction(angle))

    @tack.kernel
    def move(self, step):
        for i in range(len(self.positions)):
            left, ahead, right = self.smell(i, 1), self.smell(i, 0), self.smell(i, -1)
            # For a single draw, this is cheaper than starting a `random.Generator`.
            chance, _ = random.uniform(random.seed(i, random.seed(step, self.seed)))
            if ahead < min(left, right):
                self.headings[i] += self.turn * (2 * chance - 1)
            elif ahead < max(left, right):
                self.headings[i] += self.turn * chance * tack.math.sign(left - right)
            moved = self.positions[i] + self.stride * direction(self.headings[i])
            self.positions[i] = moved % [self.trail.width, self.trail.height]
            self.trail.mark(moved)


class ShyColony(Colony):
    """Spins a finer net, and keeps away from a rival's trail."""

    reach = 5.0
    stride = 1.0
    glance = math.radians(30)
    turn = math.radians(90)

    def __init__(self, trail, count, seed, rival):
        super().__init__(trail, count, seed)
        self.rival = rival

    @tack.func
    def appeal(self, position):
        return self.trail[position] - self.rival[position]


@tack.func
def direction(angle):
    return [tack.cos(angle), tack.sin(angle)]


def simulate(width, height, agents, steps):
    """The scent of each colony, as NumPy arrays."""
    bold = Colony(Trail(width, height), agents // 2, seed=1)
    shy = ShyColony(Trail(width, height), agents - agents // 2, seed=2, rival=bold.trail)
    for step in tqdm(range(steps), unit="step", leave=False):
        for colony in (bold, shy):
            colony.move(step)
            colony.trail.spread()
    return np.stack([bold.trail.scent.numpy(), shy.trail.scent.numpy()])


def draw(scents, path):
    colors = np.array([[1.0, 0.45, 0.08], [0.04, 0.3, 0.45]])
    light = np.tensordot(scents / scents.mean(), colors, axes=(0, 0))
    imsave(path, (1 - np.exp(-0.3 * light)) ** 0.7)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--width", type=int, default=1400, help="in cells (default: %(default)s)")
    parser.add_argument("--height", type=int, default=700, help="(default: %(default)s)")
    parser.add_argument("--agents", type=int, default=1_000_000, help="(default: %(default)s)")
    parser.add_argument("--steps", type=int, default=160, help="(default: %(default)s)")
    parser.add_argument("--output", type=Path, default="out/physarum.png", help=".png or .jpg")
    options = parser.parse_args(arguments)
    for name in ("width", "height", "agents", "steps"):
        if getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    try:
        device = tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu"))
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, RuntimeError, OSError) as error:
        parser.error(str(error))

    print(f"{options.agents:,} agents, {options.steps:,} steps on {device}")
    with device:
        scents = simulate(options.width, options.height, options.agents, options.steps)
    print(f"SHA-256 of the scents: {hashlib.sha256(scents.tobytes()).hexdigest()}")
    draw(scents, options.output)
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
