"""Writing the runtime's native helpers in Python, with operators on 64-bit words.

Integers, truth values and pointers are all words, and `record[k]` is word k at an address. On
x86-64 and AArch64, C passes a pointer as it passes a word.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeAlias, Union

from tack.codegen.llvm.text import Code, Operand, long

WordLike: TypeAlias = Union["Word", int]
Operator: TypeAlias = Callable[["Word", WordLike], "Word"]


def _operand(value: WordLike | Operand) -> Operand:
    if isinstance(value, Word):
        return value.operand
    return value if isinstance(value, Operand) else long(int(value))


def _arithmetic(instruction: str) -> Operator:
    return lambda a, b: Word(a.code, a.code.binary(instruction, a.operand, _operand(b)))


def _comparison(predicate: str) -> Operator:
    def compare(a: "Word", b: WordLike) -> "Word":
        holds = a.code.compare(f"icmp {predicate}", a.operand, _operand(b))
        return Word(a.code, a.code.convert("zext", holds, "i64"))

    return compare


class Word:
    """A signed 64-bit value in the function being written. Arithmetic wraps."""

    def __init__(self, code: Code, operand: Operand) -> None:
        self.code, self.operand = code, operand

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __floordiv__ = _arithmetic("sdiv")  # It truncates, so it is for positive numbers.
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("slt", "sle", "sgt", "sge"))
    equals, differs = _comparison("eq"), _comparison("ne")

    def __bool__(self) -> bool:
        raise TypeError("a word has no value yet: use Function.when")

    def at(self, index: WordLike) -> "Word":
        """The address of word `index`."""
        return self + index * 8

    def pointer(self) -> Operand:
        return self.code.convert("inttoptr", self.operand, "ptr")

    def __getitem__(self, index: WordLike) -> "Word":
        return Word(self.code, self.code.value("i64", f"load i64, {self.at(index).pointer()}"))

    def __setitem__(self, index: WordLike, value: WordLike) -> None:
        self.code.do(f"store {_operand(value)}, {self.at(index).pointer()}")

    def load_int(self) -> "Word":
        """The C `int` at this address."""
        narrow = self.code.value("i32", f"load i32, {self.pointer()}")
        return Word(self.code, self.code.convert("sext", narrow, "i64"))

    def atomic_load(self, index: WordLike) -> "Word":
        instruction = f"load atomic i64, {self.at(index).pointer()} seq_cst, align 8"
        return Word(self.code, self.code.value("i64", instruction))

    def publish(self, index: WordLike, value: WordLike) -> None:
        """A store that other threads and signal handlers see after all earlier ones."""
        self.code.do(f"store atomic {_operand(value)}, {self.at(index).pointer()} release, align 8")

    def atomic(self, op: str, index: WordLike, value: WordLike) -> "Word":
        """`add` or `xchg`, giving the old word."""
        instruction = f"atomicrmw {op} {self.at(index).pointer()}, {_operand(value)} seq_cst"
        return Word(self.code, self.code.value("i64", instruction))


class Variable:
    def __init__(self, code: Code, start: WordLike) -> None:
        self._code, self._slot = code, code.variable(_operand(start))

    @property
    def value(self) -> Word:
        return Word(self._code, self._code.get(self._slot))

    @value.setter
    def value(self, new: WordLike) -> None:
        self._code.set(self._slot, _operand(new))


class Function:
    """A function that takes words and returns one: 0, unless it says otherwise."""

    def __init__(self, library: "Library") -> None:
        self._library = library
        self.code = Code()

    def word(self, value: WordLike | Operand) -> Word:
        return Word(self.code, _operand(value))

    def variable(self, start: WordLike) -> Variable:
        return Variable(self.code, start)

    def stack(self, words: int) -> Word:
        slot = self.code.allocate(f"[{words} x i64]")
        return self.word(self.code.convert("ptrtoint", Operand("ptr", slot.name), "i64"))

    def address_of(self, name: str) -> Word:
        return self.word(self.code.convert("ptrtoint", Operand("ptr", f"@{name}"), "i64"))

    def call(
        self, target: str | Word, *arguments: WordLike | Operand, returns: str = "i64"
    ) -> Word:
        """Call by name or address. An `i32` result is widened, and a `double` gives its bits."""
        code, operands = self.code, [_operand(argument) for argument in arguments]
        if isinstance(target, str):
            self._library.declare(target, returns, [operand.type for operand in operands])
        callee = f"@{target}" if isinstance(target, str) else target.pointer().name
        if returns == "void":
            code.do(f"call void {callee}({', '.join(map(str, operands))})")
            return self.word(0)
        result = code.call(returns, callee, *operands)
        conversion = {"i32": "sext", "double": "bitcast"}.get(returns)
        return self.word(code.convert(conversion, result, "i64") if conversion else result)

    def min(self, a: WordLike, b: WordLike) -> Word:
        return self.call("llvm.smin.i64", a, b)

    def max(self, a: WordLike, b: WordLike) -> Word:
        return self.call("llvm.smax.i64", a, b)

    def select(self, condition: Word, a: WordLike, b: WordLike) -> Word:
        return self.word(self.code.select(self._truth(condition), _operand(a), _operand(b)))

    def _truth(self, condition: Word) -> Operand:
        return self.code.compare("icmp ne", condition.operand, long(0))

    # --- Control ---

    def when(self, condition: Word) -> AbstractContextManager[None]:
        return self.code.when(self._truth(condition))

    @contextmanager
    def block(self) -> Iterator[str]:
        """Yields the label of its end."""
        end = self.code.fresh("end")
        yield end
        self.code.place(end)

    def loop(self) -> AbstractContextManager[str]:
        """Yields the label after the loop."""
        return self.code.loop()

    @contextmanager
    def count(self, stop: WordLike, start: WordLike = 0) -> Iterator[Word]:
        with self.code.count(_operand(start), _operand(stop)) as counter:
            yield self.word(counter)

    def require(self, condition: Word, otherwise: str) -> None:
        self.code.jump_unless(self._truth(condition), otherwise)

    def jump(self, label: str) -> None:
        self.code.jump(label)

    def give(self, result: WordLike) -> None:
        self.code.leave(_operand(result))


class Library:
    def __init__(self) -> None:
        self._parts: dict[str, str] = {}

    def define(self, write: Callable[..., None], *, is_exported: bool = False) -> None:
        """`write(function, *parameters)` writes the function that gets its name."""
        function, name = Function(self), write.__name__
        names = list(inspect.signature(write).parameters)[1:]
        parameters = [Operand("i64", f"%{each}") for each in names]
        self._parts[name] = ""
        write(function, *map(function.word, parameters))
        if function.code.is_reachable:
            function.give(0)
        header = f"i64 @{name}({', '.join(map(str, parameters))}) noinline nounwind"
        self._parts[name] = function.code.define(header if is_exported else f"internal {header}")

    def define_word(self, name: str) -> None:
        """A global that starts as 0. `Function.address_of` finds it."""
        self._parts[name] = f"@{name} = internal global i64 0"

    def declare(self, name: str, returns: str, types: list[str], attributes: str = "") -> None:
        self._parts.setdefault(name, f"declare {returns} @{name}({', '.join(types)}) {attributes}")

    @property
    def text(self) -> str:
        return "\n".join(self._parts.values())
