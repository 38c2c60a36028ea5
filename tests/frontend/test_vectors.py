"""Vectors and matrices. Their entries are small whole numbers, so NumPy's answers are exact."""

import numpy as np
import pytest
from support.engines import LENGTHS
from support.language import assert_same, check, check_types, evaluate, fused, integers

import tack

pytestmark = pytest.mark.usefixtures("engine")

COUNT = 17


def sample(*shape, seed):
    return integers((COUNT, *shape), seed=seed, dtype=np.float32)


def on_device(values, layout="aos"):
    shape, scalar = values.shape[1:], tack.array(values).dtype
    element = tack.vec(*shape, scalar) if len(shape) == 1 else tack.mat(*shape, scalar)
    return tack.array(values, element, layout=layout)


def by_component(expected):
    """Each entry of `expected` has one vector, matrix or scalar per iteration."""
    return {
        f"({expression}){list(index) or ''}": values[:, *index]
        for expression, values in expected.items()
        for index in np.ndindex(values.shape[1:])
    }


def check_values(load, expected, body="", outside="", **inputs):
    inputs = {name: on_device(x) if x.ndim > 1 else x for name, x in inputs.items()}
    expected = by_component(expected)
    rows = evaluate(load, list(expected), "f32", body=body, outside=outside, **inputs)
    for row, (expression, values) in zip(rows, expected.items(), strict=True):
        np.testing.assert_array_equal(row, values, expression)


V, W, S, M = sample(3, seed=1), sample(3, seed=2), sample(seed=3), sample(2, 3, seed=4)
COLUMN = S[:, None]


def test_slices_of_vectors_and_matrices_are_numpys(load):
    cuts = {
        "v": ["[:2]", "[1:]", "[::-1]", "[-2:9]", "[::2]", "[1:2]", "[1:][::-1]"],
        "m": ["[:, 1]", "[1, :2]", "[::-1]", "[:, 1:]", "[1][::2]", "[:1, ::-2]"],
    }
    expected = {
        name + cut: np.array([eval("x" + cut, {"x": x}) for x in values])
        for name, values in {"v": V, "m": M}.items()
        for cut in cuts[name]
    }
    check_values(load, expected, v=V, m=M)


def test_a_slice_of_an_element_reads_only_its_own_components():
    @tack.kernel
    def gather(p, m, out):
        for i in range(len(p)):
            p[i].z = p[len(p) - 1 - i][:2].sum()
            out[i] = m[i][:, i % 3]

    p, out = on_device(V), tack.empty(COUNT, tack.vec2)
    gather(p, on_device(M), out)

    np.testing.assert_array_equal(p.numpy()[:, 2], V[::-1, :2].sum(axis=1))
    np.testing.assert_array_equal(out.numpy(), M[np.arange(COUNT), :, np.arange(COUNT) % 3])


def test_the_cross_product_in_a_plane_is_a_scalar_and_no_arguments_give_zeros(load):
    area = np.cross(V, W)[:, 2]
    expected = {"v.xy.cross(w.xy)": area, "total": V + W, "tack.mat2()": np.zeros((COUNT, 2, 2))}
    check_values(load, expected, body="total = tack.vec3(); total += v + w", v=V, w=W)


def test_constructors(load):
    ones = np.ones((COUNT, 1), np.float32)
    expected = {
        "[s]": COLUMN,
        "[s, 1, 2, 3, 4.5, s]": np.hstack([COLUMN, ones * [1, 2, 3, 4.5], COLUMN]),
        "tack.vec2(s, 1)": np.hstack([COLUMN, ones]),
        "vec4(s)": COLUMN.repeat(4, axis=1),
        "tack.vec3(v)": V,
        "tack.mat2(1, 2, 3, 4) * s": S[:, None, None] * [[1, 2], [3, 4]],
        "tack.mat3(v, w, [s, s, s])": np.stack([V, W, COLUMN.repeat(3, axis=1)], axis=1),
        "tack.mat(v, w)": np.stack([V, W], axis=1),
        "tack.mat([s], [1])": np.hstack([COLUMN, ones])[:, :, None],
        "tack.identity(3)": np.tile(np.eye(3), (COUNT, 1, 1)),
    }
    check_values(load, expected, v=V, w=W, s=S)


def test_components_keep_their_own_types(load):
    body = "v = tack.vec3(tack.u8(1), i, d)"
    expected = {"v.x": "u8", "v.y": "i64", "v.z": "f64", "v[i]": "f64", "(v + v).x": "u8"}
    expected |= {"(v < 1).z": "i32", "tack.i16(v).y": "i16", "v.xy.sum()": "i64"}
    expected |= {
        "(tack.identity(2) * tack.f32(d))[0, 0]": "f32",
        "(tack.identity(2) * d)[0, 0]": "f64",
    }
    check_types(load, expected, body=body, d=np.ones(1))


def test_operators_and_builtins_act_on_each_component(load):
    a, b = V.astype(np.int32), abs(W).astype(np.int32) + 1
    expected = {
        "v + w": V + W, "s - v": COLUMN - V, "v * w": V * W, "v / 4": V / 4, "-v": -V,
        "v ** 2": V**2, "abs(v)": abs(V), "min(v, w, s)": np.minimum(np.minimum(V, W), COLUMN),
        "floor(v / 4)": np.floor(V / 4), "sqrt(abs(m))": np.sqrt(abs(M)), "m * m - 1": M * M - 1,
        "int(v / 2)": np.trunc(V / 2), "a // b": a // b, "a % b": a % b, "a << b": a << b,
        "~a ^ b & 3": ~a ^ b & 3, "2 ** b": 2**b,
    }  # fmt: skip
    check_values(load, expected, v=V, w=W, s=S, m=M, a=a, b=b)


def test_masks(load):
    expected = {
        "v < w": V < W, "-3 < v <= w": (V > -3) & (V <= W), "not v": V == 0,
        "v > 0 and w > 0": (V > 0) & (W > 0), "s > 0 or v > 0": (COLUMN > 0) | (V > 0),
        "(v > 0).sum()": (V > 0).sum(axis=1), "any(v > 5)": (V > 5).any(axis=1),
        "all(m)": M.all(axis=(1, 2)), "tack.any([s])": S != 0,
        "tack.select(v > w, v, s)": np.where(V > W, V, COLUMN),
        "tack.select(s, v, w)": np.where(COLUMN, V, W), "tack.select(m, 1, 2)": np.where(M, 1, 2),
        "v if s > 0 else w": np.where(COLUMN > 0, V, W),
        "v if s > 0 else 0": np.where(COLUMN > 0, V, 0),
    }  # fmt: skip
    check_values(load, expected, v=V, w=W, s=S, m=M)


def test_masks_and_select_evaluate_everything(load):
    outside = """
        @tack.func
        def counted(calls):
            calls[0] += 1
            return [1, 0, 1]
    """
    body = """
        calls = tack.local_array(tack.i32, 1)
        calls[0] = 0
        mask = v * 0 and counted(calls)
        mask = 1 < v * 0 < counted(calls)
        mask = s or counted(calls)
        mask = tack.select(s, counted(calls), counted(calls))
    """
    check(load, {"calls[0]": 5}, "i32", outside=outside, body=body, v=on_device(V), s=S)


def test_products(load):
    square = sample(3, 3, seed=5)
    expected = {
        "v @ w": (V * W).sum(axis=1),
        "m @ v": np.einsum("nij,nj->ni", M, V),
        "v.xy @ m": np.einsum("ni,nij->nj", V[:, :2], M),
        "m @ q": M @ square,
        "turned": np.einsum("ni,nij->nj", V, square),
        "v.dot(w)": (V * W).sum(axis=1),
        "v.cross(w)": np.cross(V, W),
        "v.xy.outer_product(w)": V[:, :2, None] * W[:, None],
    }
    check_values(load, expected, body="turned = v\nturned @= q", v=V, w=W, m=M, q=square)


def test_terms_add_in_index_order(load):
    v, w = np.random.default_rng(0).uniform(-1, 1, (2, COUNT, 3)).astype(np.float32)
    (a, b, c), (x, y, z) = v.T, w.T
    expected = {"v.sum()": (a + b) + c, "v @ w": fused(c, z, fused(b, y, a * x))}
    expected |= {"v.dot(w)": expected["v @ w"], "v.cross(v)": np.zeros((COUNT, 3))}
    check_values(load, expected, v=v, w=w)


def test_norms_and_folds(load):
    squares = (V * V).sum(axis=1)
    expected = {
        "v.norm_sqr()": squares, "v.norm()": np.sqrt(squares), "v.norm(2.0)": np.sqrt(squares + 2),
        "m.norm()": np.sqrt((M * M).sum(axis=(1, 2))), "int(v).norm()": np.sqrt(squares),
        "v.normalized()": V / np.sqrt(squares)[:, None],
        "v.normalized(0.5)": V / (np.sqrt(squares)[:, None] + np.float32(0.5)),
        "v.min()": V.min(axis=1), "m.max()": M.max(axis=(1, 2)), "m.sum()": M.sum(axis=(1, 2)),
        "m.transpose()": M.transpose(0, 2, 1),
    }  # fmt: skip
    check_values(load, expected, v=V, m=M)


@pytest.mark.parametrize("side", [2, 3])
def test_trace_determinant_and_inverse(load, side):
    m = sample(side, side, seed=6) + 30 * np.eye(side, dtype=np.float32)
    determinant = np.rint(np.linalg.det(m.astype(float)))[:, None, None]
    adjugate = np.rint(np.linalg.inv(m.astype(float)) * determinant)
    expected = {"m.trace()": np.trace(m, axis1=1, axis2=2), "m.determinant()": determinant.ravel()}
    expected["m.inverse()"] = adjugate.astype(np.float32) / determinant.astype(np.float32)
    check_values(load, expected, m=m)


def test_reading_components(load):
    k, rows = np.resize(np.int64([0, 1, 2, -1, -2, -3]), COUNT), np.arange(COUNT)
    expected = {
        "v.z": V[:, 2], "v[-1]": V[:, 2], "v[-3]": V[:, 0], "(v + w).y": (V + W)[:, 1],
        "v.zyxx": V[:, [2, 1, 0, 0]], "v[k]": V[rows, k], "m[-1, 0]": M[:, 1, 0],
        "m[i % 2, i % 3]": M[rows, rows % 2, rows % 3], "[x, y, z]": V,
        "[1, 2, 3, 4].w": rows * 0 + 4,
    }  # fmt: skip
    check_values(load, expected, body="x, y, z = v", v=V, w=W, m=M, k=k)


def test_writing_components_of_locals(load):
    k = np.resize(np.int64([0, 1, 2, -1, -2, -3]), COUNT)
    outside = """
        @tack.func
        def spoil(v):
            v.x = 77
    """
    body = """
        copy = v
        copy.x = s
        copy[-1] *= 2
        copy.x, copy.y = copy.y, copy.x
        indexed = v
        indexed[k] += 100
        changed = m
        changed[i % 2, 1] = s
        rotated = v
        rotated = [rotated.y, rotated.z, rotated.x]
        rotated += 1
        spoil(v)
    """
    changed = M.copy()
    changed[np.arange(COUNT), np.arange(COUNT) % 2, 1] = S
    expected = {"v": V, "copy": np.stack([V[:, 1], S, V[:, 2] * 2], axis=1), "changed": changed}
    expected |= {
        "indexed": V + 100 * (k[:, None] % 3 == range(3)),
        "rotated": np.roll(V, -1, 1) + 1,
    }
    check_values(load, expected, body=body, outside=outside, v=V, m=M, s=S, k=k)


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_storing_elements_and_their_components(load, layout):
    module = load("""
        @tack.kernel
        def kernel(points, alias, filled, matrices):
            for i in range(len(points)):
                points[i] = alias[i].yzx
                points[i].z -= 1
                points[i][i % 4 - 1] *= 2
                points[i] += [0, 10, 20]
                filled[i] = points[i].x / 2
                matrices[i] = tack.mat(points[i], filled[i])
                matrices[i][1, i % 3] = 5
    """)
    for n in LENGTHS:
        start, rows = integers((n, 3), dtype=np.float32), np.arange(n)
        points, filled = on_device(start, layout), on_device(np.zeros((n, 3), np.int16), layout)
        matrices = on_device(np.zeros((n, 2, 3)), layout)
        module.kernel(points, points, filled, matrices)
        expected = np.roll(start, -1, axis=1) - [0, 0, 1]
        expected = expected * (1 + ((rows[:, None] % 4 - 1) % 3 == range(3))) + [0, 10, 20]
        halves = np.trunc(expected[:, :1] / 2).repeat(3, axis=1).astype(np.int16)
        assert points.numpy().tolist() == expected.tolist()
        assert_same(filled.numpy(), halves)
        halves[rows, rows % 3] = 5
        assert matrices.numpy().tolist() == np.stack([expected, halves], axis=1).tolist()


def test_iterations_may_own_different_components_of_one_element(load):
    module = load("""
        @tack.kernel
        def kernel(points):
            for i, c in tack.ndindex(len(points), 3):
                points[i][c] += 10 * c
    """)
    points = on_device(V)
    module.kernel(points)
    assert_same(points.numpy(), V + np.float32([0, 10, 20]))
