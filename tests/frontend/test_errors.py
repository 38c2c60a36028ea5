"""Every refusal: its type, its text, its line and its caret, which stands under «this»."""

import traceback
from pathlib import Path

import pytest
from support.language import (
    PARAMETERS,
    USE,
    check_refusal,
    in_kernel,
    in_loop,
    standard_arguments,
)

import tack

pytestmark = pytest.mark.usefixtures("device")

OUTSIDE = """
    import numpy as np
    PLAIN = 3
    TEXT = "3"
    TABLE = tack.constant([1, 2, 3])
    LARGE = tack.constant([[1] * 13] * 2)

    def plain(x):
        return x

    @tack.func
    def same(x):
        return x

    @tack.func
    def pair():
        return 1, 2

    @tack.func
    def nothing():
        pass

    @tack.func
    def optional(x=""):
        pass
"""


def cases(*rows):
    return pytest.mark.parametrize("row", rows, ids=[row[0].split("\n")[-1][:50] for row in rows])


@cases(
    ("«raise ValueError", "`raise`"),
    ("«try:\n    pass\nfinally:\n    pass", "`try`"),
    ("«try:\n    pass\nexcept* ValueError:\n    pass", "`try`"),
    ("«with a:\n    pass", "`with`"),
    ("«import os", "`import`"),
    ("«from os import path", "`import`"),
    ("«del a[i]", "`del`"),
    ("«global PLAIN", "`global`"),
    ("«match n:\n    case 1:\n        pass", "`match`"),
    ("«yield n", "`yield`"),
    ("«yield from a", "`yield`"),
    ("«def inner():\n    pass", "a nested `def`"),
    ("«async def inner():\n    pass", "`async def`"),
    ("«class Inner:\n    pass", "a nested `class`"),
    ("x = «lambda: 1", "`lambda`"),
    ("x = «{k for k in range(3)}", "a set comprehension"),
    ("x = «{k: k for k in range(3)}", "a dict comprehension"),
    ("x = «{1: 2}", "a dict"),
    ("x = «{1}", "a set"),
    ("x, «*y» = pair()", "a starred target"),
    ("x = «same(**a)", "`**` in a call"),
    ("x = «b'x'", "`b'x'`"),
    ("x = «n is i is None", "`is` in a chain of comparisons"),
    ("x = «n in (1, 2)", "`in`"),
    ("«a[i]: int = 0", "an annotation on an element"),
    ("«for k in range(3):\n    pass\nelse:\n    pass", "`else` on a loop"),
    ("«while n:\n    pass\nelse:\n    pass", "`else` on a loop"),
    ("«a[i] == 0", "an expression as a statement"),
    ("continue\nif 0:\n    «del n", "`del`"),
)
def test_syntax_that_the_language_lacks(load, row):
    body, construct = row
    check_refusal(load, in_loop(body), USE, f"{construct} is not supported in kernel code")


@cases(
    ("x = «unknown", NameError, "name 'unknown' is not defined"),
    ("x = «unknown.sqrt»(n)", NameError, "name 'unknown' is not defined"),
    ("x = «math.phi", NameError, "name 'math.phi' is not defined"),
    ("x = «TEXT", NameError, "cannot read 'TEXT', a Python str", "numbers, arrays"),
    ("«TEXT»[i] = 1", NameError, "cannot read 'TEXT'"),
    ("continue\nx = «unknown", NameError, "name 'unknown' is not defined"),
    ("«x» += 1", NameError, "'x' is read before anything gives it a value"),
    ("x = «y\ny = x", NameError, "'y' is read before anything gives it a value"),
    ("x: int\na[i] = «x", NameError, "'x' is read before"),
    ("for k in range(3):\n    pass\nx = «k", NameError, "variable 'k' is read after its loop"),
    ("k = 0\nfor k in range(3):\n    pass\n«k» += 1", NameError, "read after its loop"),
    ("for k in range(3):\n    pass\nif n:\n    k = 1\nx = «k", NameError, "read after its loop"),
    ("for k in range(3):\n    pass\nif n:\n    pass\nelif «k»:\n    pass", NameError, "its loop"),
    ("k = 0\nwhile «k» < 3:\n    for k in range(3):\n        pass", NameError, "after its loop"),
    ("for i in range(3):\n    pass\na[«i»] = 0", NameError, "read after its loop"),
    ("x = «np.zeros(3)", USE, "cannot call 'np.zeros'", "tack.local_array"),
    ("x = «plain(n)", USE, "cannot call 'plain'", "decorate it with @tack.func"),
    ("x = «kernel(n)", USE, "cannot call 'kernel'", "call a @tack.func"),
    ("x = «(k for k in range(3))", USE, "a generator can only be the first argument"),
    ("x = sqrt(«(k for k in range(3))»)", USE, "a generator can only be the first argument"),
    ("x = «sum((k for k in range(3)), 1, 2)", USE, "takes only its terms and `start=`"),
    ("x = «max((k for k in range(3)), key=abs)", USE, "takes only its terms and `default=`"),
    ("x = «min((k for k in range(3)), 1)", USE, "takes only its terms and `default=`"),
    ("x = «any((k for k in range(3)), 1)", USE, "any() takes only its terms"),
    ("x = «sum((k for k in range(3)), [1, 2])", TypeError, "cannot add"),
    ("x = sum(k for k in range(3))\ny = «k", NameError, "name 'k' is not defined"),
    ("x = «round(n, 2)", USE, "round() takes 1 argument", "round(x * 100) / 100"),
    ("x = «nextafter(n, n)", USE, "cannot call 'nextafter'"),
    ("x = «math.fmod(n, n)", USE, "cannot call 'math.fmod'"),
    ("x = «np.random.rand()", USE, "cannot call 'np.random.rand'", "tack.random.Generator"),
    ("x = «misspelled(n)", USE, "cannot call 'misspelled'", "nothing has that name"),
    ("x = «tack.vec(3)", USE, "cannot call 'tack.vec'"),
    ("x = «tack.math.length(points)", USE, "the array 'points'"),
    ("x = «a(i)", USE, "cannot call the array 'a'"),
)
def test_names(load, row):
    check_refusal(load, in_loop(row[0], OUTSIDE), *row[1:])


@cases(
    ("x = «wide[i] + 1", TypeError, "no integer type holds both i32 and u64", "tack.u64(1)"),
    ("x = «wide[i] < i", TypeError, "no integer type holds both i64 and u64"),
    ("x = 0\n«x» = wide[i]", TypeError, "no integer type holds both i32 and u64"),
    ("x = «n + 18446744073709551616", TypeError, "does not fit in 64 bits"),
    ("«ints[i]» = -9223372036854775809", TypeError, "does not fit in 64 bits"),
    ("x = «n ** -1", TypeError, "negative literal power"),
    ("x = «a[i] & 1", TypeError, "`&` needs integers, not f32"),
    ("x = «1 << a[i]", TypeError, "`<<` needs integers, not f32"),
    ("x = «~a[i]", TypeError, "`~` needs integers, not f32"),
    ("x = 1\ny = «x ^ 1\nx = 0.5", TypeError, "`^` needs integers, not f32"),
    ("x = «points» + 1", USE, "must be a number, not the array 'points'", "index the array"),
    ("for k in «tack.ndindex(ints)»: pass", USE, "not the array 'ints'"),
    ("«a» *= 2", USE, "the target must be a number, not the array 'a'"),
    ("x = «pair()» + 1", USE, "not a tuple of 2", "unpack the tuple"),
    ("x = -«nothing()", USE, "not the result of a function that returns nothing"),
    ("x = «same» + 1", USE, "not a function"),
    ("x = «tack.f32» + 1", USE, "not the type tack.f32"),
    ("x = «float('inf')", USE, "not a string", "math.inf"),
    ("«x» = 'text'", USE, "cannot assign a string"),
    ("«x» = nothing()", USE, "cannot assign the result of a function that returns nothing"),
    ("«x, y» = n", TypeError, "cannot unpack a scalar (i32)"),
    ("«x, y, z» = pair()", TypeError, "cannot unpack a tuple of 2 into 3 targets"),
    ("«x, y» = points[i]", TypeError, "cannot unpack a 3-vector into 2 targets"),
    ("«x, y» = tack.identity(3)", TypeError, "cannot unpack a 3x3 matrix into 2 targets"),
    ("x: «str» = 1", USE, "a local's annotation must be a scalar type, not 'str'"),
    ("x: «tack.vec3(tack.f32)» = 1", USE, "a local's annotation must be a scalar type"),
    ("x: «x» = 1", USE, "a local's annotation must be a scalar type, not 'x'"),
    ("x: int = 1\nx: «float» = 2.5", TypeError, "'x' is annotated both tack.i64 and tack.f32"),
    ("x = 0.0\n«x» += points[i]", USE, "'x' is a scalar elsewhere, but a 3-vector here"),
    ("x = pair()\n«x» = 1", USE, "'x' is a tuple (a scalar, a scalar) elsewhere"),
    ("«a» = 1.0", USE, "'a' is a number in one place, and not in another", "a[i] = x"),
    ("x = 1\n«x» = a", USE, "'x' is a number in one place, and not in another"),
    ("«a» = grid", USE, "what 'a' names cannot depend on a branch or a loop"),
    ("if i:\n    x = a\nelse:\n    x = grid\n«x»[0] = 1", USE, "what 'x' names cannot depend"),
    ("if i:\n    x = (a, a[i])\ny, z = «x", USE, "what 'x' names cannot depend"),
    ("if i:\n    f = points[i].norm\nx = «f»()", USE, "what 'f' names cannot depend"),
    ("x = «a if i else grid", USE, "cannot choose between the array 'a' and the array 'grid'"),
    ("x = «[1, 2] if i else points[i]", USE, "cannot choose between a 2-vector and a 3-vector"),
)
def test_types_and_assignments(load, row):
    check_refusal(load, in_loop(row[0], OUTSIDE), *row[1:])


@cases(
    ("x = «a[i, i]", TypeError, "'a' has 1 dimension, but is given 2 indices"),
    ("«grid[points[i]]» = 0", TypeError, "'grid' has 2 dimensions, but is given 3 indices"),
    ("x = «a[-1]", IndexError, "index -1 is outside 'a'", "len(a) - 1"),
    ("«grid[i, -2]» += 1", IndexError, "index -2 is outside 'grid': array indices do not wrap"),
    ("x = «single[0]", TypeError, "has 0 dimensions, but is given 1 index", "single[()]"),
    ("x = «grid[tack.identity(2)]", USE, "a 2x2 matrix cannot be an index"),
    ("x = «a[ints]", USE, "an index must be a number, not the array 'ints'"),
    ("x = «grid[i][0][0]", USE, "a scalar (f32) cannot be indexed"),
    ("«grid[i][0][0]» = 1", USE, "a scalar has no components"),
    ("«grid[i]» = 1", USE, "cannot store a scalar in a row of 'grid'", "grid.flat[k]"),
    ("«a[i]» = grid[i]", USE, "must be a scalar, not a row of 'grid'", "grid.flat[k]"),
    ("«a[i]» = points[i]", USE, "cannot store a 3-vector in 'a', where an element is a scalar"),
    ("«points[i]» = [1, 2]", USE, "cannot store a 2-vector in 'points'"),
    ("«TABLE[0]» = 1", USE, "cannot assign to TABLE[0]"),
    ("«a.size» = 1", USE, "cannot assign to a.size"),
    ("«points[i].x.y» = 1", USE, "cannot assign to points[i].x.y"),
    ("x = «points.sum»()", USE, "the array 'points' has no attribute 'sum'"),
    ("x = «a[i].norm»()", USE, "has no attribute 'norm'"),
    ("x = «a[i].y", USE, "has no attribute 'y'"),
    ("x = «n.numerator", USE, "a scalar (i32) has no attribute 'numerator'"),
    ("x = «grid.shape[i]", USE, "the index of a shape must be a constant in [0, 2)"),
    ("x = «grid.shape[-1]", USE, "must be a constant in [0, 2)", "a.shape[a.ndim - 1]"),
    ("x = «a.shape[1]", USE, "must be a constant in [0, 1)"),
    ("x = «pair()[i]", USE, "a tuple of 2 needs a constant index in range"),
    ("x = «len(single)", TypeError, "'single' has no dimensions"),
    ("x = «len(n)", USE, "a scalar (i32) has no len()"),
    ("same(«tack.local_array(int, 2)»)", USE, "local_array() must be assigned directly to a name"),
    ("t = tack.local_array(int, 2)\n«u = t", USE, "'t' cannot have a second name"),
    ("t = «tack.local_array(2, int)", USE, "the first argument must be a scalar type"),
    ("t = «tack.local_array_like(n, 2)", TypeError, "takes an array, not a scalar (i32)"),
    ("t = «tack.local_array(int, n + 1)", USE, "must be known when the kernel compiles"),
    ("t = «tack.local_array(int, ints[0])", USE, "must be known when the kernel compiles"),
    ("t = «tack.local_array(int, 4 / 2)", TypeError, "a size must be an integer, not f32"),
    ("t = «tack.local_array(int, (2, 2))", USE, "the size must be a number, not a tuple of 2"),
    ("t = «tack.local_array(int, len(a) - 4)", ValueError, "the size of 't' is 0"),
    ("«tack.atomic_add(a[i], 1)", USE, "takes 3 arguments, not 2", "atomic_add(a, i, value)"),
    ("«tack.atomic_min(n, 0, 1)", TypeError, "updates an array argument, not a scalar (i32)"),
    ("t = tack.local_array(int, 2)\n«tack.atomic_add(t, 0, 1)", TypeError, "not a local or"),
    ("«tack.atomic_add(points, (i,), 1)", USE, "the atomic's value is a scalar", "points.flat"),
    ("«tack.atomic_add(a, i, points[i])", USE, "cannot store a 3-vector in 'a'"),
)
def test_arrays(load, row):
    check_refusal(load, in_loop(row[0], OUTSIDE), *row[1:])


@cases(
    ("x = «[]", USE, "a vector cannot be empty"),
    ("x = «[v, 1]", USE, "a matrix is made of rows of one length", "[v.x, v.y, z]"),
    ("x = «[m, m]", USE, "a matrix is made of rows of one length"),
    ("x = «[points, points]", USE, "a component must be a number"),
    ("x = «[0.0] * 8", USE, "`*` would scale it and not repeat it", "tack.local_array"),
    ("x = «n * [0]", USE, "`*` would scale it and not repeat it"),
    ("x = «tack.vec4(v, 1.0)", USE, "vec4() takes 4 scalars, one scalar or one 4-vector"),
    ("x = «tack.vec2(v)", USE, "vec2() takes 2 scalars"),
    ("x = «tack.mat(v, [1, 2])", USE, "a matrix is made of rows of one length"),
    ("x = «tack.mat()", USE, "a matrix is made of rows of one length"),
    ("x = «tack.mat2(0, 1)", USE, "mat2() takes 2 rows of 2, 4 scalars or one scalar"),
    ("t = tack.local_array(«tack.vec4(tack.f32)», 8)", USE, "is not a type", "hold scalars"),
    ("t = «tack.local_array(tack.mat2(), 8)", USE, "not a 2x2 matrix", "hold scalars"),
    ("x = «tack.mat2(v, v)", USE, "mat2() takes 2 rows of 2"),
    ("x = «[v, v, v, v, v, v, v, v, v, v, v, v, v]", USE, "a 13x3 matrix is larger than 12x12"),
    ("x = «LARGE»[0, 0]", USE, "a 2x13 matrix is larger than 12x12"),
    ("x = «v.xxxxxxxxxxxxx.outer_product(v)", USE, "a 13x3 matrix is larger than 12x12"),
    ("x = «tack.identity(n)", USE, "identity() takes a constant size from 1 to 12"),
    ("x = «tack.identity(13)", USE, "identity() takes a constant size from 1 to 12"),
    ("x = «v + v.xy", USE, "cannot combine a 3-vector with a 2-vector"),
    ("x = «tack.vec4(1) * m", USE, "cannot combine a 4-vector with a 2x2 matrix"),
    ("«v += v.xy", TypeError, "cannot update a 3-vector with a 2-vector"),
    ("x = «m @ v", USE, "cannot multiply a 2x2 matrix by a 3-vector with `@`"),
    ("x = «n @ v", USE, "cannot multiply a scalar (i32) by a 3-vector"),
    ("x = «v.w", USE, "a 3-vector has no attribute 'w'"),
    ("x = «v.length»()", USE, "a 3-vector has no attribute 'length'"),
    ("x = «m.x", USE, "a 2x2 matrix has no attribute 'x'"),
    ("«v.xy» = [1, 2]", USE, "the swizzle .xy can be read, but not assigned"),
    ("«v.x» = v", USE, "a component must be a scalar, not a 3-vector"),
    ("x = «m[0, 0, 0]", USE, "a 2x2 matrix takes one or two indices, not 3"),
    ("x = «m[2]", USE, "index 2 is out of range for a 2x2 matrix"),
    ("«m[0]» = v", USE, "cannot store a 3-vector in a row of a 2x2 matrix", "a 2-vector"),
    ("x = «v[0, 0]", USE, "a 3-vector takes one index, not 2"),
    ("x = «v[3]", USE, "index 3 is out of range for a 3-vector"),
    ("«m[0, -3]» = 1", USE, "index -3 is out of range for a 2x2 matrix"),
    ("if «v > 0»:\n    pass", USE, "a condition must be a scalar, not a 3-vector", "any()"),
    ("while «v»:\n    pass", USE, "a condition must be a scalar"),
    ("x = 1 if «m» else 2", USE, "a condition must be a scalar"),
    ("x = «any(n)", USE, "any() takes a vector or a matrix, not a scalar (i32)"),
    ("x = «v.dot(v.xy)", TypeError, ".dot() cannot combine a 3-vector with a 2-vector"),
    ("x = «v.xy.cross(v)", TypeError, ".cross() cannot combine a 2-vector with a 3-vector"),
    ("x = «v.dot(m)", USE, ".dot() takes a vector, not a 2x2 matrix"),
    ("x = «v.dot()", USE, ".dot() takes 1 argument, not 0"),
    ("x = «v.norm(1, 2)", USE, ".norm() takes at most 1 argument, not 2"),
    ("x = «v.norm(v)", USE, "eps must be a scalar"),
    ("x = «m.normalized()", USE, "a 2x2 matrix has no .normalized()"),
    ("x = «tack.mat(v, v).trace()", USE, "a 2x3 matrix has no .trace()"),
    ("x = «tack.mat(v, v).inverse()", USE, "a 2x3 matrix has no .inverse()"),
)
def test_vectors_and_matrices(load, row):
    body = f"v, m = points[i], tack.identity(2)\n{row[0]}"
    check_refusal(load, in_loop(body, OUTSIDE), *row[1:])


@cases(
    ("x = «sqrt(n, n)", USE, "sqrt() takes 1 argument, not 2"),
    ("x = «tack.u8()", USE, "u8() takes 1 argument, not 0"),
    ("x = «sqrt(x=n)", USE, "only device functions take keyword arguments"),
    ("x = «range(3)", USE, "can only stand in the header of a `for` loop"),
    ("x = «same()", TypeError, "same(): missing a required argument: 'x'", "same(x)"),
    ("x = «same(1, 2)", TypeError, "same(): too many positional arguments"),
    ("x = «same(1, x=2)", TypeError, "same(): multiple values for argument 'x'"),
    ("x = «n is not i", USE, "`is` cannot compare a scalar"),
    ("«optional()", USE, "the default of 'x' is '', which kernel code cannot use"),
    ("print(«points»)", USE, "a printed value must be a string, a number or made of those"),
    ("x = «f'{n}'", USE, "an f-string can only be printed"),
    ("x = same(«*points»)", TypeError, "cannot unpack the array 'points'"),
    ("x = min(«n»)", USE, "cannot loop over a scalar"),
    ("for j, k in «tack.ndindex(grid.shape, n)»:\n    pass", USE, "an extent is n or", "*a.shape"),
    ("for k in «range()»:\n    pass", USE, "range() takes one to three arguments, not 0"),
    ("for k in «range(0, 5, 0)»:\n    pass", USE, "the step of a range cannot be zero"),
    ("for k in «range(points[i])»:\n    pass", USE, "a loop bound must be a scalar"),
    ("for k in «range(5, step=2)»:\n    pass", USE, "a loop's bounds take no keywords"),
    ("for j, k in «range(5)»:\n    x = j + k", USE, "the loop needs one name for a range"),
    ("for j, k in «tack.ndindex(n, (0, n, 2))»:\n    pass", USE, "an extent is n or (start, end)"),
    ("«for a[0] in range(5):\n    pass", USE, "a loop's target that is not made of names"),
    ("if i:\n    «break", USE, "`break` cannot leave a parallel loop"),
    ("«return", USE, "a kernel can only `return` a value, as its last statement", "continue"),
)
def test_calls_and_loops(load, row):
    check_refusal(load, in_loop(row[0], OUTSIDE), *row[1:])


@cases(
    ("def helper(x):\n    return «helper(x - 1)", "'helper' calls itself"),
    (
        "def helper(x):\n    return other(x)\n@tack.func\ndef other(x):\n    return «helper(x)",
        "'helper' calls itself, and recursion is not supported",
    ),
    ("def helper(x):\n    «return x, helper", "a function cannot return a tuple of 2"),
    ("def helper(x):\n    «return 'text'", "a function cannot return a string"),
    (
        "def helper(x):\n    if x:\n        return\n    «return 1",
        "a value in one place, and nothing",
    ),
    (
        "def helper(x):\n    if x:\n        return 1\n    «return [x, x]",
        "the function returns a scalar elsewhere, but a 2-vector here",
    ),
    ("def helper(*«rest»):\n    pass", "`*rest` is not supported"),
    ("def helper(x, **«options»):\n    pass", "`**options` is not supported"),
    ("«async def helper(x):\n    pass", "`async def` is not supported"),
    ("def helper(x):\n    return x\n    «del x", "`del` is not supported"),
)
def test_device_functions(load, row):
    check_refusal(load, in_loop("a[i] = helper(n)", f"@tack.func\n{row[0]}"), USE, row[1])


def test_nonlocal(load):
    outside = """
        def make(count):
            @tack.func
            def helper():
                «nonlocal count
            return helper
        helper = make(0)
    """
    check_refusal(load, in_loop("helper()", outside), USE, "`nonlocal` is not supported")


def test_a_closure_that_was_never_filled(load):
    outside = """
        def make():
            @tack.func
            def helper():
                return «later
            return helper
            later = 1
        helper = make()
    """
    check_refusal(load, in_loop("helper()", outside), NameError, "name 'later' is not defined")


LOOP = "for i in range(n):\n    "
CARRIED = "'x' would carry a value from one iteration to the next"
AFTER = "is read after the parallel loop"


@cases(
    (f"if n:\n    «{LOOP}    pass", USE, "cannot stand under an `if` or a `while`"),
    (f"while n:\n    «{LOOP}    pass", USE, "cannot stand under an `if` or a `while`"),
    (f"if n:\n    «return 1\n{LOOP}pass", USE, "can only `return` a value, as its last statement"),
    (f"{LOOP}pass\n«return", USE, "can only `return` a value, as its last statement"),
    ("«for i in range(ints[0]):\n    a[i] = 0", RuntimeError, "must be known on the host"),
    (
        f"count = 0\n{LOOP}count += ints[i]\n«for i in range(count):\n    a[i] = 0",
        RuntimeError,
        "the bounds of a parallel loop must be known on the host",
    ),
    (f"«tack.barrier()\n{LOOP}pass", USE, "barrier() can only stand inside a parallel loop"),
    (f"{LOOP}pass\nx = «tack.block_sum(1.0)", USE, "block_sum() can only stand inside a parallel"),
    (f"{LOOP}pass\na[«i»] = 0", NameError, "the loop variable 'i' is read after its loop"),
    (f"x = 0\n{LOOP}x = a[i]\na[0] = «x", USE, f"'x' {AFTER}"),
    (f"x = 1\n{LOOP}«x» *= a[i]\na[0] = x", USE, CARRIED, "parallel=False"),
    (f"x = 0\n{LOOP}«x» += 1\n    a[i] = x\na[0] = x", USE, CARRIED, "inclusive_scan"),
    (f"x = 0\n{LOOP}«x» += 1\n    x = max(x, 2)\na[0] = x", USE, CARRIED),
    (f"v = [0, 0]\n{LOOP}v.x = 1\na[0] = «v».x", USE, f"'v' {AFTER}"),
    (f"{LOOP}x = a[i]\n{LOOP}a[i] = «x", USE, f"'x' {AFTER}"),
    (f"s, x = 0, 0\n{LOOP}x = a[i]\n{LOOP}s += «x\na[0] = s", USE, f"'x' {AFTER}"),
    (
        f"s, k = 0, 0\n{LOOP}for k in range(3):\n        pass\n    s += «k\na[0] = s",
        NameError,
        "the loop variable 'k' is read after its loop",
    ),
    (f"x = 0\n{LOOP}«x = np.max(x, a[i])\na[0] = x", USE, "only reduce with the builtin max"),
    (
        f"t = tack.local_array(int, 9)\nt[n] = 1\n{LOOP}a[i] = «t[i]",
        USE,
        "the contents of the local array 't' cannot pass into or out of a parallel loop",
    ),
    (
        f"t = tack.local_array(int, 9)\n{LOOP}t[i] = 1\na[0] = «t[n]",
        USE,
        "the contents of the local array 't' cannot pass",
    ),
)
def test_the_outline_of_a_kernel(load, row):
    check_refusal(load, in_kernel(row[0], OUTSIDE), *row[1:])


def test_a_kernel_needs_a_loop(load):
    source = f"@tack.kernel\n«def kernel({PARAMETERS}):\n    a[0] = 1"
    check_refusal(load, source, USE, "kernel 'kernel' has no parallel loop", "parallel=False")


def returning(annotation, result):
    header = f"@tack.kernel\ndef kernel({PARAMETERS}){annotation}:"
    return f"{header}\n    {LOOP}    x = a[i]\n    {result}"


@cases(
    ("", "«return 1", "needs a scalar type as its return annotation"),
    (" -> str", "«return 1", "needs a scalar type as its return annotation"),
    (" -> tack.vec3(tack.f32)", "«return 1", "needs a scalar type as its return annotation"),
    (" -> 'unknown.name'", "«return 1", "needs a scalar type as its return annotation"),
    (" -> '1 / 0'", "«return 1", "needs a scalar type as its return annotation"),
    (" -> int", "return 1 + «x", "the result reads 'x', which only the parallel loop sets"),
)
def test_results_that_are_refused_at_decoration(load, row):
    source = returning(*row[:2])
    check_refusal(load, source, USE, row[2])
    with pytest.raises(USE):
        load(source.replace("«", ""))


def test_unsupported_syntax_in_a_result_waits_for_the_call(load):
    kernel = load(returning(" -> int", "return a[1:]")).kernel
    with pytest.raises(USE, match="a slice"):
        kernel(*standard_arguments())


def test_a_result_is_a_scalar(load):
    source = returning(" -> float", "«return points[0]")
    check_refusal(load, source, USE, "a kernel's result must be a scalar, not a 3-vector")


def test_the_first_cause_is_reported_and_not_its_echoes(load):
    body = "for k in range(2):\n    a[i] = x + same(y)\n    x = y\n    y = «unknown"
    check_refusal(load, in_loop(body, OUTSIDE), NameError, "name 'unknown' is not defined")


CHAIN = """\
@tack.func
def inner(u, k):
    return u[k] << 2

@tack.func
def outer(u, k):
    return 1 + inner(u, k)

@tack.kernel
def kernel(u):
    for i in range(len(u)):
        u[i] = 5
        u[i] = outer(u, i)
"""


@pytest.mark.parametrize("call", [lambda kernel, u: kernel(u), tack.inspect])
def test_the_whole_form_of_an_error(load, call):
    module, u = load(CHAIN), tack.zeros(3)
    with pytest.raises(TypeError) as raised:
        call(module.kernel, u)
    assert str(raised.value).splitlines() == [
        f"{module.__file__}:5: `<<` needs integers, not f32",
        "    return u[k] << 2",
        "           ^^^^^^^^^",
        "in inner, line 5, column 12",
        f"called from {module.__file__}:9 in outer",
        f"called from {module.__file__}:15 in kernel",
        "hint: convert with int() or a cast such as tack.u32()",
    ]
    files = [Path(frame.filename) for frame in traceback.extract_tb(raised.tb)]
    assert {file.name for file in files} <= {Path(__file__).name, "kernel.py"}
    assert len(files) <= 3
    assert raised.value.__cause__ is None and raised.value.__context__ is None

    assert not u.numpy().any()
    ints = tack.zeros(3, tack.i32)
    module.kernel(ints)
    assert ints.numpy().tolist() == [21] * 3


def test_unsupported_syntax_in_a_function_names_each_caller(load):
    module = load(CHAIN.replace("return u[k] << 2", "del k"))
    with pytest.raises(USE, match=r":9 in outer\ncalled from .*:15 in kernel\n"):
        module.kernel(tack.zeros(3))


def test_unsupported_syntax_is_a_runtime_error_at_the_first_call(load):
    kernel = load(in_loop("del n")).kernel
    assert issubclass(USE, NotImplementedError)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="`del`"):
            kernel(*standard_arguments())


def test_some_intrinsics_cannot_be_called_from_python():
    with pytest.raises(RuntimeError, match=r"tack.ndindex\(\) can only be used inside"):
        tack.ndindex(2, 2)
    with pytest.raises(RuntimeError, match="inside kernels only"):
        tack.u32(1)
