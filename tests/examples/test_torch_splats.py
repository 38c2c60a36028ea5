import numpy as np
import pytest
from matplotlib.image import imread, imsave
from support.toolchains import require_torch

import tack

torch = require_torch()

from examples import torch_splats  # noqa: E402

HEIGHT, WIDTH = 13, 22


def splats(count, dtype):
    """Some lie partly or wholly outside the image."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-6, (HEIGHT + 6, WIDTH + 6), (count, 2))
    frames = (np.eye(2) + rng.normal(0, 0.3, (count, 2, 2))) / rng.uniform(1, 8, (count, 1, 1))
    fields = centres, frames, rng.normal(size=(count, 3))
    return [torch.tensor(field, dtype=dtype, requires_grad=True) for field in fields]


def painted_by_pytorch(centres, frames, colors):
    pixels = torch.cartesian_prod(torch.arange(HEIGHT), torch.arange(WIDTH))
    on_discs = torch.einsum("sab,psb->psa", frames, pixels[:, None] - centres)
    weights = (1 - on_discs.square().sum(dim=2)).relu() ** 3
    return (weights @ colors).reshape(HEIGHT, WIDTH, 3)


def test_the_kernels_match_pytorchs_own_operations_and_gradients(device):
    inputs = splats(50, torch.float32)
    expected = painted_by_pytorch(*inputs)
    d_image = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    expected.backward(d_image)
    copies = [tack.from_dlpack(each.detach(), copy=True) for each in (*inputs, d_image)]
    image, gradients = tack.zeros_like(copies[3]), list(map(tack.empty_like, copies[:3]))

    torch_splats.paint(*copies[:3], image)
    torch_splats.paint_backward(*copies, *gradients)

    np.testing.assert_allclose(image.numpy(), expected.detach().numpy(), atol=1e-5)
    for gradient, tensor in zip(gradients, inputs, strict=True):
        np.testing.assert_allclose(gradient.numpy(), tensor.grad.numpy(), rtol=1e-4, atol=1e-4)


def test_the_operation_passes_gradcheck_with_strided_inputs_and_gradients():
    def transposed(centres, frames, colors):
        return torch_splats.Paint.apply(centres, frames.mT, colors, HEIGHT, WIDTH).sum(dim=0)

    assert torch.autograd.gradcheck(transposed, splats(9, torch.float64))


def test_the_operation_refuses_tensors_that_do_not_fit():
    centres, frames, colors = splats(9, torch.float32)

    with pytest.raises(ValueError, match="n by 2 by 2"):
        torch_splats.Paint.apply(centres, frames[:5], colors, HEIGHT, WIDTH)
    with pytest.raises(ValueError, match="n by 3"):
        torch_splats.Paint.apply(centres, frames, colors[:, :2], HEIGHT, WIDTH)


def test_the_program_fits_a_picture(device, tmp_path):
    source, output = tmp_path / "waves.png", tmp_path / "new" / "fit.png"
    imsave(source, np.outer(np.sin(np.arange(24) / 3), np.cos(np.arange(32) / 4)))
    where = str(device) if device.type == "cuda" and torch.cuda.is_available() else "cpu"
    options = ["--device", where, "--splats", "60", "--steps", "80", "--output", str(output)]

    assert torch_splats.main([str(source), *options]) == 0

    first, last, picture = np.split(imread(output)[..., :3], 3, axis=1)
    np.testing.assert_allclose(picture, imread(source)[..., :3], atol=1.1 / 255)
    assert np.std(last - picture) < np.std(first - picture) / 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "opencl"], "one that PyTorch and Tack both have: cpu"),
        (["--device", "cpu:1"], "cpu devices have no number"),
        (["--splats", "0"], "at least 1"),
        (["--output", "fit.doc"], "must end in .png or .jpg"),
        (["absent.png"], "absent.png"),
        ([__file__], "cannot identify image file"),
    ],
)
def test_a_bad_option_is_explained(arguments, message, capsys):
    with pytest.raises(SystemExit):
        torch_splats.main(arguments)

    assert message in capsys.readouterr().err
