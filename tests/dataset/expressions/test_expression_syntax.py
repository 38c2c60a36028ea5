"""The text of expressions, against vtkArrayCalculator and NumPy."""

import random

import numpy as np
import pytest
from support.dataset.meshes import not_on_opencl, run_vtk, vtk_values
from vtkmodules.vtkFiltersCore import vtkArrayCalculator

import tack
import tack.dataset as td
import tack.expr as fx
from tack.dataset.expressions import sampling

pytestmark = pytest.mark.usefixtures("mesh_device")


def cloud(**arrays):
    count = len(next(iter(arrays.values())))
    data = td.point_cloud(np.random.default_rng(1).uniform(0, 1, (count, 3)).astype(np.float32))
    for name, values in arrays.items():
        values = np.asarray(values)
        scalar = tack.array(values).dtype
        element = scalar if values.ndim == 1 else tack.vec(values.shape[1], scalar)
        data.fields[name] = td.Field(td.H1(data), tack.array(values, element))
    return data


def at_points(texts, data):
    fields = fx.compile_many({text: text for text in texts}, data, "points")(data)
    return {text: field.values.numpy() for text, field in fields.items()}


@pytest.fixture
def sample():
    uniform = np.random.default_rng(0).uniform
    vectors = {name: uniform(-2, 2, (20, 3)) for name in "vw"}
    scalars = {"a": uniform(1.1, 2, 20), "b": uniform(0.1, 0.9, 20), "c": uniform(-3, 3, 20)}
    return cloud(**scalars, **vectors, **{"air speed": uniform(0, 9, 20)})


def calculated(text, data):
    calculator = vtkArrayCalculator()
    for name in "abc":
        calculator.AddScalarArrayName(name)
    calculator.AddScalarVariable('"air speed"', "air speed")
    calculator.AddCoordinateVectorVariable("coords")
    for name in "vw":
        calculator.AddVectorArrayName(name)
    for k, axis in enumerate("XYZ"):
        calculator.AddScalarVariable(f"v_{axis}", "v", k)
        calculator.AddCoordinateScalarVariable(f"coords{axis}", k)
    return vtk_values(run_vtk(calculator, data, Function=text, ResultArrayName="r"), "r")


GRAMMAR = """-a^2; a^b^2; a^-b^2; 2^-a*b; a/b/c; a-b-c; a*-b; --a; +a; c%b; a*c%2; a+c%b; a<c<b;
a==b<c; floor(a)=1; floor(c)<>1; floor(c)!=0; c>0|b>0.5&a<1.5; (c>0)and(b>0.5); (c>0)or(b>0.5);
(c>0)xor(b>0.5); (c>0)nand(b>0.5); (c>0)nor(b>0.5); (c>0)xnor(b>0.5); (c>0)or(b>0.5)and(a>1.5);
not(c>0); c>0?a:b+5; c>1?1:c>0?2:3; if(c<0,v,w); 2a^2; 1/2a; 2(a+b); (a)(b); a(b)^2; 1e2+.5+1.e-1*a;
{a,b,c}; {a+b}*2; [a+b]*2; "air speed"+1; v_X*v_Z-v_Y; (v+w)[1]; v[floor(a)]; coordsX+coordsZ*a;
coords*a; a*iHat+b*jHat+kHat; v*w; a/v; v^2; v<w; pi*a+true"""
FUNCTIONS = """ln(a); log(a); log10(a); log2(a); log1p(b); expm1(c); logn(a,3); exp(c); sqrt(a);
abs(v); ceil(c); floor(c); round(c); roundn(c,2); trunc(c); frac(c); sign(c); sgn(c); min(a,b,c);
max(a,c); min(v); max(w); sum(v); avg(a,b,c); mul(v); clamp(0,c,1); iclamp(-1,c,2);
inrange(0,c,a); hypot(a,c); root(a,3); pow(a,c); mod(c,a); erf(c); erfc(c); ncdf(c); atan2(c,v_X);
equal(floor(c),1); not_equal(floor(c),1); sin(c); cos(c); tan(c); asin(b); acos(b); atan(c);
sinh(c); cosh(c); tanh(c); cot(a); sec(a); csc(a); sinc(c); asinh(c); acosh(a); atanh(b);
deg2rad(c); rad2deg(c); deg2grad(c); grad2deg(c); dot(v,w); cross(v,w); mag(v); norm(v);
mand(c>0,b>0.5); mor(c>0,b>0.5)"""


@pytest.mark.parametrize("texts", [pytest.param(GRAMMAR, marks=not_on_opencl), FUNCTIONS], ids="gf")
def test_the_syntax_is_that_of_vtks_calculator(sample, texts):
    for text, actual in at_points([x.strip() for x in texts.split(";")], sample).items():
        np.testing.assert_allclose(actual, calculated(text, sample), 1e-11, 1e-14, err_msg=text)


def random_text(choose, depth, is_vector=False):
    """Operators mostly lack brackets, so that their precedence decides the value."""

    def scalar():
        return random_text(choose, depth - 1)

    def vector():
        return random_text(choose, depth - 1, True)

    if not depth:
        leaves = "a", "b", "c", "v_Y", "w[2]", "a^b", "c^2", f"{choose(range(1, 99)) / 8}"
        return choose(("v", "w", "coords") if is_vector else leaves)
    vectors = (
        lambda: f"{vector()}{choose('+-*')}{vector()}",
        lambda: f"({scalar()})*({vector()})",
        lambda: f"cross({vector()},{vector()})",
    )
    scalars = (
        *[lambda: f"{scalar()}{choose('+-*')}{scalar()}"] * 3,
        lambda: f"-{scalar()}/{choose('ab')}",
        lambda: f"({scalar()}{choose('<>')}c/7?{scalar()}:{scalar()})",
        lambda: f"{choose(('sin', 'abs', 'atan'))}({scalar()})",
        lambda: f"{choose(('min', 'max'))}({scalar()},{scalar()})",
        lambda: f"mag({vector()})",
        lambda: f"dot({vector()},{vector()})",
    )
    return choose(vectors if is_vector else scalars)()


@not_on_opencl
@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_agree_with_vtk(sample, seed):
    choose = random.Random(seed).choice
    texts = [f"a+{random_text(choose, 3, k % 4 == 0)}" for k in range(20)]
    for text, actual in at_points(texts, sample).items():
        np.testing.assert_allclose(actual, calculated(text, sample), 1e-9, 1e-9, err_msg=text)


@not_on_opencl
def test_what_goes_beyond_vtk(sample):
    a, b, c, v = (sample.fields[name].values.numpy() for name in "abcv")
    sample.fields["v"].component_names = "east", "north", None
    sample.fields["mag"] = sample.fields["pi"] = sample.fields["a); import os #"] = sample.fields[
        "a"
    ]
    expected = {
        "c > 0 || b > 0.5 && !(a > 1.5)": (c > 0) | ((b > 0.5) & (a <= 1.5)),
        "clamp(c, 0, 1)": np.clip(c, 0, 1),
        "max(v, 0)": np.maximum(v, 0),
        "mag2(v)": (v * v).sum(1),
        "v_north + v_2": v[:, 1] + v[:, 2],
        'mag(v) * mag + pi + "a); import os #"': np.linalg.norm(v, axis=1) * a + 2 * a,
        "min(sqrt(c), 1)": np.where(c < 0, np.nan, np.minimum(np.abs(c) ** 0.5, 1)),
        "a / 0": a * np.inf,
        "1 / 3": np.full(20, np.float32(1 / 3)),
    }
    for text, actual in at_points(expected, sample).items():
        np.testing.assert_allclose(actual, expected[text], 1e-14, err_msg=text)


@not_on_opencl
def test_numbers_keep_their_digits_and_integers_their_meaning():
    data = cloud(
        p=np.array([101325.0, 1e-300]),
        byte=np.array([200, 3], np.uint8),
        count=np.array([2**31 - 1, -7], np.int32),
        size=np.array([1, 2**32 - 1], np.uint32),
        t=np.array([0.3, 0.4], np.float32),
        huge=np.array([[3e30, 4e30], [3e-30, 4e-30]], np.float32),
    )
    data.origin = 6712344.7, 0, 0
    expected = {
        "p * 0.1 + 0.001": [101325.0 * 0.1 + 0.001, 0.001],
        "byte + byte - 500": [-100, -494],
        "count * 1000 + 1": [(2**31 - 1) * 1000 + 1, -6999],
        "count / 2": [(2**31 - 1) / 2, -3.5],
        "byte ^ -1 > 0.1": [0, 1],
        "-size - 2": [-3, -(2**32) - 1],
        "t <= 0.3 && p > 0": [1, 0],
        "coordsX": data.world_positions()[:, 0].tolist(),
    }
    assert {text: x.tolist() for text, x in at_points(expected, data).items()} == expected
    lengths = at_points(["mag(huge)"], data)["mag(huge)"]
    assert lengths.dtype == np.float32
    np.testing.assert_allclose(lengths, [5e30, 5e-30], 1e-6)


def test_tensors_agree_with_numpy():
    random = np.random.default_rng(2)
    m, six, v = (random.normal(size=(8, *shape)) for shape in ((3, 3), (6,), (3,)))
    six[0], six[1] = [2, 2, 2, 1, 1, 1], 0  # Eigenvalues that are equal.
    s, nine = six[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2]]], m.reshape(8, 9)
    data = cloud(six=six, nine=nine, v=v)
    data.fields["m"] = td.Field(td.H1(data), tack.array(m, tack.mat3(tack.f64)))
    deviator = s - np.trace(s, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
    expected = {
        "trace(six)": six[:, :3].sum(1),
        "det(nine)": np.linalg.det(m),
        "inv(m)": np.linalg.inv(m),
        "transpose(nine)": m.transpose(0, 2, 1).reshape(8, 9),
        "sym(m) - 2*skew(m)": 1.5 * m.transpose(0, 2, 1) - 0.5 * m,
        "dev(six)": deviator[:, [0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]],
        "ddot(six, m)": (s * m).sum((1, 2)),
        "outer(v, 2*v) + six": (2 * v[:, :, None] * v[:, None] + s).reshape(8, 9),
        "vonmises(six)": np.sqrt(1.5 * (deviator**2).sum((1, 2))),
        "eigvals(six)": np.linalg.eigvalsh(s)[:, ::-1],
        "dot(m, v) + dot(v, m)": np.einsum("nij,nj->ni", m + m.transpose(0, 2, 1), v),
        "dot(m, six)": m @ s,
        "{six_YZ, nine_ZX, m[1][2], six[2, 0]}": np.c_[
            six[:, 4], m[:, 2, 0], m[:, 1, 2], six[:, 5]
        ],
    }
    for text, actual in at_points(expected, data).items():
        np.testing.assert_allclose(actual, expected[text], 1e-12, 1e-14, err_msg=text, strict=True)


@not_on_opencl
def test_one_kernel_serves_all_numbers_and_shares_work(sample, monkeypatch):
    programs, launch = [], sampling._each_value
    monkeypatch.setattr(sampling, "_each_value", lambda *x: (programs.append(x[0]), launch(*x)))
    a, b = (sample.fields[name].values.numpy() for name in "ab")
    counts = []
    for p, q, r in [(2, 3, 4), (1, 1, 2), (0, 0.5, -1.5)]:
        actual = fx.evaluate(f"{p}*a + {q}*a + b^{abs(r)}", sample, "points").values.numpy()
        np.testing.assert_allclose(actual, p * a + q * a + b ** abs(r), 1e-14)
        counts.append(launch._variants.compilations)
    assert len(programs) == 3 and len(set(counts)) == 1
    at_points(["exp(2*a) + 1", "b * exp(2*a)"], sample)
    assert len(programs) == 4
    assert programs[-1].step._definition.source.text.count("exp(") == 1


@not_on_opencl
@pytest.mark.parametrize(
    ("text", "pos", "cause"),
    [
        ("", 0, "not the end"),
        ("a + * b", 4, "expected a number"),
        ("(a + b", 6, r"expected '\)'"),
        ("a b", 2, "expected an operator"),
        ("a ** 2", 2, r"a\^b"),
        ('a + "air', 4, "not closed"),
        ("a + nope", 4, "no field or function 'nope'"),
        ("sine(a)", 0, "did you mean 'sin"),
        ("1 + foo(a, b)", 4, "no function 'foo'"),
        ("__import__('os')", 11, "double quotes"),
        ("a.__class__", 1, "expected an operator"),
        ("1 + sin(a, b)", 4, "takes 1 argument, not 2"),
        ("v + {a, b}", 2, "cannot combine"),
        ("cross(a, v)", 0, "needs a vector"),
        ("det(v)", 0, "needs a tensor"),
        ("v[3]", 1, "from 0 to 2"),
        ("a[0]", 1, "no components"),
        ("1 + a_X", 4, "no component X"),
        ("2.5[kPa]", 3, "units are not supported"),
        ("conj(a)", 0, "complex fields are not supported"),
        ("2 * u", 4, "complex fields are not supported"),
        ("label + 1", 0, "holds text"),
        ("grad(laplacian(1))", 0, "only twice"),
    ],
)
def test_a_fault_is_named_with_its_column(sample, text, pos, cause):
    sample.fields["u_real"] = sample.fields["u_imag"] = sample.fields["a"]
    sample.fields["label"] = td.Field(td.H1(sample), tack.zeros(20, tack.i32), strings=["x"])
    with pytest.raises(fx.ExprError, match=cause) as caught:
        fx.compile_expression(text, sample, "points")
    assert caught.value.pos == pos


def grown(step, rounds):
    tree = fx.ref("a")
    for _ in range(rounds):
        tree = step(tree)
    return tree


@not_on_opencl
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "a+" * 10**6 + "a", "20,000 characters"),
        (lambda: "(" * 5000 + "a" + ")" * 5000, "deeper than"),
        (lambda: "sin(" * 1000 + "a" + ")" * 1000, "deeper than"),
        (lambda: "-" * 5000 + "a", "deeper than"),
        (lambda: "a^" * 5000 + "a", "deeper than"),
        (lambda: "a+" * 9000 + "a", "10,000 terms"),
        (lambda: "outer(v, w)" + "*a+1" * 2000, "5,000 operations"),
        (lambda: grown(lambda x: x + x, 60), "10,000 terms"),
        (lambda: grown(lambda x: -x, 10**6), "10,000 terms"),
        (lambda: grown(lambda x: fx.points(fx.cells(x)), 1000), "more than 64"),
    ],
)
def test_what_is_too_large_is_refused_before_any_kernel(sample, make, cause):
    with pytest.raises(fx.ExprError, match=cause):
        fx.compile_expression(make(), sample)


@not_on_opencl
def test_a_long_sum_is_not_too_deep(sample):
    actual = fx.evaluate("a" + "+b" * 1100, sample, "points").values.numpy()
    a, b = (sample.fields[name].values.numpy() for name in "ab")
    np.testing.assert_allclose(actual, a + 1100 * b, 1e-12)
