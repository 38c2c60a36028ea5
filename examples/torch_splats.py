"""PyTorch fits soft ellipses to a photograph, through an operation that is two Tack kernels.

The kernels work on the tensors' own memory, with no copy. Written with PyTorch's dense operations,
the painting would keep a value for every pair of splat and pixel. The kernels visit only the pixels
near each splat, and keep nothing.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook
from matplotlib.image import imsave
from PIL import Image, ImageOps
from tqdm import tqdm

import tack


@tack.func
def box(centre, frame, image):
    """The corners of the pixels that the ellipse can cover, as row and column."""
    reach, size = [row.norm() for row in frame.inverse()], [image.shape[0], image.shape[1]]
    return int(max(tack.ceil(centre - reach), 0)), int(min(centre + reach + 1, size))


@tack.kernel
def paint(centres, frames, colors, image):
    """A frame maps a splat to the unit disc. At radius r it adds its colour times (1 - r^2)^3."""
    for s in range(len(centres)):
        centre, frame, color = centres[s].copy(), [frames[s, 0], frames[s, 1]], colors[s].copy()
        low, high = box(centre, frame, image)
        for y, x in tack.ndindex((low[0], high[0]), (low[1], high[1])):
            inside = 1 - (frame @ ([y, x] - centre)).norm_sqr()
            if inside > 0:
                image[y, x] += color * inside**3


@tack.kernel
def paint_backward(centres, frames, colors, d_image, d_centres, d_frames, d_colors):
    """The chain rule for `paint`. Each d_ is the gradient of the loss with respect to its name."""
    for s in range(len(centres)):
        centre, frame, color = centres[s].copy(), [frames[s, 0], frames[s, 1]], colors[s].copy()
        low, high = box(centre, frame, d_image)
        d_centre, d_frame, d_color = tack.vec2(), tack.mat2(), tack.vec3()
        for y, x in tack.ndindex((low[0], high[0]), (low[1], high[1])):
            offset = [y, x] - centre
            on_disc = frame @ offset
            inside = max(1 - on_disc.norm_sqr(), 0.0)
            d_on_disc = -6 * inside**2 * d_image[y, x].dot(color) * on_disc
            d_centre -= d_on_disc @ frame
            d_frame += d_on_disc.outer_product(offset)
            d_color += d_image[y, x] * inside**3
        d_centres[s], (d_frames[s, 0], d_frames[s, 1]), d_colors[s] = d_centre, d_frame, d_color


class Paint(torch.autograd.Function):
    """`Paint.apply(centres, frames, colors, height, width)` is an image that has gradients."""

    @staticmethod
    def forward(context, centres, frames, colors, height, width):
        n = len(centres)
        if (centres.shape, frames.shape, colors.shape) != ((n, 2), (n, 2, 2), (n, 3)):
            raise ValueError("centres, frames and colors must be n by 2, n by 2 by 2, and n by 3")
        context.save_for_backward(centres, frames, colors)
        image = colors.new_zeros(height, width, 3)
        paint(centres.detach(), frames.detach(), colors.detach(), image)
        return image

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, d_image):
        inputs = [tensor.detach() for tensor in context.saved_tensors]
        gradients = [tensor.new_empty(tensor.shape) for tensor in inputs]
        paint_backward(*inputs, d_image, *gradients)
        return *gradients, None, None


class Splats(torch.nn.Module):
    """Starts as discs at random places, each with the picture's colour there."""

    def __init__(self, picture, count):
        super().__init__()
        self.height, self.width, _ = picture.shape
        self.radius = 2 * math.sqrt(self.height * self.width / count)
        places = torch.rand(count, 2, generator=torch.Generator().manual_seed(0))
        centres = places * torch.tensor([self.height, self.width])
        self.places = torch.nn.Parameter(centres / self.radius)
        self.shapes = torch.nn.Parameter(torch.zeros(count, 3))
        self.colors = torch.nn.Parameter(picture[*centres.long().T] / math.pi)

    def forward(self):
        tall, wide, lean = self.shapes.T
        entries = [tall.exp(), lean, torch.zeros_like(lean), wide.exp()]
        frames = torch.stack(entries, dim=1).reshape(-1, 2, 2) / self.radius
        return Paint.apply(self.places * self.radius, frames, self.colors, self.height, self.width)


def fit(picture, count, steps, device):
    """The painting at the start, and at the end."""
    splats, target = Splats(picture, count).to(device), picture.to(device)
    geometry = {"params": [splats.places, splats.shapes], "lr": 0.1}
    optimizer = torch.optim.Adam([geometry, {"params": splats.colors, "lr": 0.02}], eps=1e-12)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    first = splats().detach().cpu()
    for _ in tqdm(range(steps), unit="step", leave=False):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(splats(), target).backward()
        optimizer.step()
        schedule.step()
    return first, splats().detach().cpu()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="default: Matplotlib's portrait of Grace Hopper")
    parser.add_argument("--device", help="cpu, cuda or cuda:1 (default: cuda if present)")
    parser.add_argument("--size", type=int, default=450, help="the longer side (default: 450)")
    parser.add_argument("--splats", type=int, default=3000, help="(default: %(default)s)")
    parser.add_argument("--steps", type=int, default=200, help="(default: %(default)s)")
    parser.add_argument("--output", type=Path, default="out/torch_splats.png", help=".png or .jpg")
    options = parser.parse_args(arguments)
    if min(options.size, options.splats, options.steps) < 1:
        parser.error("--size, --splats and --steps must be at least 1")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    usable = ["cpu", "cuda"] if torch.cuda.is_available() and tack.device_count("cuda") else ["cpu"]
    name = options.device or usable[-1]
    if name.partition(":")[0] not in usable:
        parser.error(f"--device must be one that PyTorch and Tack both have: {' or '.join(usable)}")
    try:
        device = str(tack.device(name))
        with Image.open(options.file or cbook.get_sample_data("grace_hopper.jpg", False)) as file:
            photo = ImageOps.exif_transpose(file).convert("RGB")
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, RuntimeError, OSError) as error:
        parser.error(str(error))

    torch.set_num_threads(1)  # Its idle threads would spin on the cores that the kernels need.
    photo.thumbnail((options.size, options.size))
    picture = torch.from_numpy(np.array(photo)) / 255
    print(f"{options.splats:,} splats on {photo.width} x {photo.height} pixels on {device}")
    first, last = fit(picture, options.splats, options.steps, device)
    errors = [(painting - picture).square().mean().sqrt() for painting in (first, last)]
    print(f"Root mean square error: {errors[0]:.4f} at the start, {errors[1]:.4f} at the end")
    imsave(options.output, torch.cat([first, last, picture], dim=1).clamp(0, 1).numpy())
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
