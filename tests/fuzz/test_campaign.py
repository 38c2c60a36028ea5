import ast

import pytest
from engines import DEVICE

from fuzz.campaign import Campaign
from fuzz.compare import compare, present_gpus
from fuzz.generate import generate
from fuzz.oracle import predict


@pytest.mark.parametrize("first", [0, 12, 24])
@pytest.mark.denormals
def test_generated_kernels_give_the_same_bits_everywhere(first):
    campaign = Campaign(gpus=present_gpus(), max_findings=1, shrink_seconds=20)

    findings = campaign.run(range(first, first + 12))

    assert not findings, "\n".join(map(str, findings))
    assert campaign.checked == 12


@pytest.mark.skipif(DEVICE != "cpu", reason="the faults are planted in the CPU's compiler")
@pytest.mark.parametrize(
    ("fault", "engine", "kind"),
    [
        ("fusion", "interpreter", "mismatch"),
        ("narrowing", ("scalar", "inner"), "mismatch"),
        ("masks", "simd", "mismatch"),
    ],
)
def test_a_planted_fault_is_caught_and_shrunk(fault, engine, kind):
    [finding] = Campaign(fault=fault, max_findings=1).run(range(200))

    assert finding.failure.engine.startswith(engine)
    assert finding.failure.kind == kind
    assert len(finding.case.source) < min(400, len(generate(finding.seed)[0].source))
    # This process has no fault, so here the shrunk case passes.
    assert compare(finding.case, predict(finding.case), [finding.failure.engine]) is None


def test_a_dead_worker_is_reported_with_its_seed_and_replaced():
    deadly = next(seed for seed in range(99) if "atomic_" in generate(seed)[0].source)
    harmless = next(seed for seed in range(99) if "atomic_" not in generate(seed)[0].source)
    campaign = Campaign(fault="crash", shrink_seconds=0)

    [finding] = campaign.run([deadly, harmless])

    assert str(finding).startswith(f"--- seed {deadly}: crash on simd")
    assert campaign.checked == 2


def test_a_seed_always_gives_the_same_case():
    assert str(generate(7)[0]) == str(generate(7)[0]) != str(generate(8)[0])


def test_the_generator_covers_the_language():
    cases = [generate(seed)[0] for seed in range(120)]
    text = "\n".join(map(str, cases))
    nodes = {type(node).__name__ for case in cases for node in ast.walk(ast.parse(case.source))}

    operators = "Add Sub Mult Div FloorDiv Mod Pow MatMult LShift RShift BitAnd BitOr BitXor"
    control = "And Or Not Invert IfExp While Break Continue Return AnnAssign"
    assert nodes >= {*operators.split(), *control.split()}
    words = "i8( i16( i32( i64( u8( u16( u32( u64( f32( f64( select( ndindex( local_array( sqrt("
    words += " atomic_add( tack.func tack.constant( total Alias( 'aos' 'soa' nan"
    assert [word for word in words.split() if word not in text] == []
