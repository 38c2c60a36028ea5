import ast
import random
import re
from collections import Counter

import pytest
from support.engines import DEVICE

from fuzz.campaign import Campaign
from fuzz.compare import compare, present_gpus
from fuzz.oracle.machine import predict
from fuzz.seeds import GENERATORS, generate_indexing
from fuzz.writing.generate import generate
from fuzz.writing.index_kernels import write_kernel


@pytest.mark.parametrize("first", [0, 12, 24])
@pytest.mark.denormals
def test_generated_kernels_give_the_same_bits_everywhere(first):
    campaign = Campaign("general", gpus=present_gpus(), max_findings=1, shrink_seconds=20)

    findings = campaign.run(range(first, first + 12))

    assert not findings, "\n".join(map(str, findings))
    assert campaign.checked == 12


@pytest.mark.parametrize("first", [0, 6, 12, 18])
def test_indices_fail_and_iterations_race_when_the_oracle_says(first):
    campaign = Campaign("indices", gpus=present_gpus(), max_findings=1, shrink_seconds=20)

    findings = campaign.run(range(first, first + 6))

    assert not findings, "\n".join(map(str, findings))
    assert 0 < campaign.tally["index errors"] < campaign.tally["calls"]


_on_the_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="faults are planted in the CPU's compiler")


def _assert_that_only_the_fault_is_to_blame(finding):
    """This process has no fault, so here the case passes."""
    assert compare(finding.case, predict(finding.case), [finding.failure.engine]) is None


@_on_the_cpu
@pytest.mark.parametrize(
    ("fault", "engine"), [("fusion", "interpreter"), ("narrowing", "scalar"), ("masks", "simd8")]
)
def test_a_planted_fault_is_caught_and_shrunk(fault, engine):
    [finding] = Campaign("general", engines=[engine], fault=fault, max_findings=1).run(range(200))

    assert finding.failure.kind == "mismatch"
    assert len(finding.case.source) < min(400, len(generate(finding.seed)[0].source))
    _assert_that_only_the_fault_is_to_blame(finding)


@_on_the_cpu
@pytest.mark.parametrize(
    ("fault", "first", "kinds"),
    [
        ("checks", 41, ("missed check", "dropped check", "overrun", "crash")),
        ("ownership", 3, ("unprotected update", "mismatch")),
    ],
)
def test_a_fault_in_a_proof_is_caught(fault, first, kinds):
    """The search starts at a seed that is known to show the fault, to keep the test quick."""
    campaign = Campaign("indices", engines=["simd8"], fault=fault, max_findings=1, shrink_seconds=0)

    [finding] = campaign.run(range(first, first + 300))

    assert finding.failure.kind in kinds
    _assert_that_only_the_fault_is_to_blame(finding)


def test_a_dead_worker_is_reported_with_its_seed_and_replaced():
    deadly = next(seed for seed in range(99) if generate(seed)[1][0].ledger.collisions)
    harmless = next(s for s in range(99) if not re.search(r"atomic_|[+-]=", generate(s)[0].source))
    campaign = Campaign("general", fault="crash", shrink_seconds=0)

    [finding] = campaign.run([deadly, harmless])

    assert str(finding).startswith(f"--- seed {deadly}: crash on simd")
    assert campaign.checked == 2


@pytest.mark.parametrize("generator", GENERATORS.values(), ids=GENERATORS)
def test_a_seed_always_gives_the_same_case(generator):
    assert str(generator(7)[0]) == str(generator(7)[0]) != str(generator(8)[0])


def test_the_index_generator_gives_every_kind_of_call():
    pairs = [generate_indexing(seed) for seed in range(30)]
    ledgers = [outcome.ledger for _, outcomes in pairs for outcome in outcomes]
    sources = [write_kernel(random.Random(seed))[0] for seed in range(200)]
    text = "\n".join([*sources, *(str(case) for case, _ in pairs)])

    kinds = Counter((bool(x.faults), x.has_race, bool(x.collisions)) for x in ledgers)
    for kind in ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)):
        assert kinds[kind] >= 5
    words = "continue break .flat[ ][ != perm[ idx[ local_array( ndindex( Alias( np.zeros("
    assert [word for word in words.split() if word not in text] == []


def test_the_generator_covers_the_language():
    cases = [generate(seed)[0] for seed in range(120)]
    text = "\n".join(map(str, cases))
    nodes = {type(node).__name__ for case in cases for node in ast.walk(ast.parse(case.source))}

    operators = "Add Sub Mult Div FloorDiv Mod Pow MatMult LShift RShift BitAnd BitOr BitXor"
    control = "And Or Not Invert IfExp While Break Continue Return AnnAssign"
    assert nodes >= {*operators.split(), *control.split()}
    words = "i8( i16( i32( i64( u8( u16( u32( u64( f32( f64( select( ndindex( local_array( sqrt("
    words += " atomic_add( tack.func tack.constant( total Alias( 'aos' 'soa' nan"
    words += " .flat[ precision= parallel=False"
    assert [word for word in words.split() if word not in text] == []
