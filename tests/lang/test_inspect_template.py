import pytest

import tack


@tack.func
def squared(x):
    return x * x


@tack.device_class
class Base:
    ORDER = 3

    @tack.func
    def energy(self, k):
        return squared(self.values[k])


class Spring(Base):
    def __init__(self, inner=None):
        self.values, self.stiffness = tack.zeros(5, device="cpu"), 2.5
        self.label, self._hidden, self.parts = "soft", 1, (inner,) if inner else ()

    @property
    def trap(self):
        raise AssertionError("a property ran")

    @tack.func
    def energy(self, k):
        return self.stiffness * super().energy(k) + self.parts[0][k]

    @tack.func
    def __getitem__(self, k):
        return self.values[k]

    @tack.func
    def unused(self):
        return 0

    def plain(self):
        pass


def test_each_attribute_is_under_its_heading():
    text = tack.inspect_template(Spring())
    order = ["Base", "constants", "ORDER = 3", "run-time", "stiffness = 2.5", "arrays", "values"]
    order += ["(5,)", "invisible", "_hidden", "label", "trap", "methods", "energy"]
    assert sorted(order, key=text.index) == order
    assert f"{__file__}:{Spring.unused.__wrapped__.__code__.co_firstlineno}" in text


def test_held_objects_are_shown_to_a_depth_of_eight():
    chain = None
    for _ in range(20):
        chain = Spring(chain)
    assert tack.inspect_template(chain).count("stiffness") == 9
    chain.parts = (chain,)
    assert "holds this one" in tack.inspect_template(chain)


def test_a_method_comes_with_its_callees():
    text = tack.inspect_template(Spring(Spring()), "energy")
    assert all(x in text for x in ("Spring.energy", "Base.energy", "Spring.__getitem__", "x * x"))
    assert "unused" not in text


def test_the_libraries_objects():
    view = tack.arrays.View(tack.arrays.CountingArray(5), 1, 2)
    assert "CountingArray" in tack.inspect_template(view)
    assert "CountingArray._value" in tack.inspect_template(view, "__getitem__")


def test_refusals():
    for arguments in [(Spring,), (3,), *[(Spring(), x) for x in ("plain", "trap", "values", 1)]]:
        with pytest.raises(TypeError):
            tack.inspect_template(*arguments)
    with pytest.raises(AttributeError, match="absent"):
        tack.inspect_template(Spring(), "absent")


def test_what_a_kernel_can_name_is_not_called_invisible():
    spring = Spring()
    spring.table, spring.limit, spring.law = [1.0, 2.0], None, tack.sqrt
    seen = tack.inspect_template(spring).partition("invisible")[0]
    assert all(f"{name}:" in seen for name in ("table", "limit", "law"))
