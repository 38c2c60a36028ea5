import numpy as np
from matplotlib.image import imread

import tack
from examples import cloud

SIZE, WIDTH, HEIGHT = 17, 37, 24
POINTS = np.moveaxis(np.indices((SIZE,) * 3)[::-1], 0, -1) / (SIZE - 1)  # x, y and z at [z, y, x].


def texture(values):
    return tack.texture3d(tack.array(np.broadcast_to(values, (SIZE,) * 3), tack.f32))


def test_sunlight_fades_by_the_integral_of_the_density(device):
    slope, to_sun = np.array([0.01, 0.03, 0.02]), np.array(cloud.TO_SUN)
    light = tack.empty((SIZE,) * 3)

    cloud.illuminate(texture(POINTS @ slope), light, 0.002)

    length = (((to_sun > 0) - POINTS) / to_sun).min(axis=-1)
    thickness = length * ((POINTS + to_sun * length[..., None] / 2) @ slope)
    expected = np.exp(-cloud.SEEPAGE * cloud.EXTINCTION * thickness)
    assert expected.min() < 0.3
    np.testing.assert_allclose(light.numpy(), expected, rtol=0.005)


def test_an_even_haze_follows_beers_law_along_each_pixels_ray(device):
    haze, lit = 0.01, 0.5
    image = cloud.render(texture(haze), texture(lit), WIDTH, HEIGHT, samples=200)

    # Four by four rays to a pixel.
    eye, forward = np.array(cloud.EYE), np.array(cloud.FORWARD)
    row, column = (np.indices((4 * HEIGHT, 4 * WIDTH))[..., None] + 0.5) / 4
    right, up = np.array([1, 0, 0]), np.cross(forward, [1, 0, 0])
    rays = cloud.ZOOM * WIDTH * forward + (column - WIDTH / 2) * right + (HEIGHT / 2 - row) * up
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    entries, exits = np.sort([-eye / rays, (1 - eye) / rays], axis=0)
    near = entries.max(axis=-1, keepdims=True)
    length = (exits.min(axis=-1, keepdims=True) - near).clip(0)
    rate, rise = cloud.EXTINCTION * haze, rays[..., 1:2]
    clearness = np.exp(-rate * length)
    # The glow is linear along a ray, so its integral against the fading has a closed form.
    glow = lit * np.array(cloud.SUNLIGHT) + (0.5 + 2 * (eye[1] + near * rise)) * cloud.SHADE
    moment = (1 - clearness) / rate - length * clearness
    warmth = np.exp(-7 * rise.clip(0))
    sky = warmth * cloud.HORIZON + (1 - warmth) * cloud.ZENITH
    colors = glow * (1 - clearness) + 2 * rise * moment * cloud.SHADE + clearness * sky
    expected = colors.reshape(HEIGHT, 4, WIDTH, 4, 3).mean(axis=(1, 3))
    assert np.ptp(clearness) > 0.4
    np.testing.assert_allclose(image, expected, atol=0.03)


def test_without_roughness_a_puff_is_a_ball(device):
    density, puff = tack.empty((64,) * 3), [0.3, 0.6, 0.55, 0.2]

    cloud.condense(tack.array([puff], tack.vec4()), texture(0.5), density)

    values = density.numpy()
    centre = np.indices(values.shape)[::-1].reshape(3, -1) @ values.ravel() / values.sum() / 63
    np.testing.assert_allclose(centre, puff[:3], atol=1e-3)
    radius = puff[3] - 0.003  # The middle of the soft edge.
    np.testing.assert_allclose(values.sum() / 63**3, 4 / 3 * np.pi * radius**3, rtol=0.01)


def test_the_program_draws_a_cloud_that_is_brighter_towards_the_sun(device, tmp_path):
    picture = tmp_path / "new" / "cloud.png"
    sizes = "--size 40 --width 96 --height 54 --samples 2".split()

    assert cloud.main(["--device", str(device), *sizes, "--output", str(picture)]) == 0

    green = imread(picture)[..., 1]
    left, right = np.split(green[20:42], 2, axis=1)
    assert left.mean() > right.mean() + 0.05
    assert green.max() > 0.8 > 0.4 > green[0].max()
