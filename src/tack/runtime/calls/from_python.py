"""Calling a device function from Python: it runs on the CPU, as a kernel with `parallel=False`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tack.frontend import limits
from tack.frontend.annotations import parameter_types
from tack.frontend.constants import FloatConstant, IntConstant
from tack.frontend.options import Options
from tack.frontend.result_words import MOST_WORDS, Tag
from tack.frontend.signature import RESULT_PLACE, Spec
from tack.frontend.source.definition import Definition
from tack.frontend.structs import StructType
from tack.ir.diagnostics import Diagnostic
from tack.ir.float_mode import default_float_mode
from tack.ir.types import ARRAY_TYPES
from tack.runtime.backend import HOST_MEMORY
from tack.runtime.calls import running
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variants
from tack.runtime.devices import backend_of
from tack.runtime.storage import StructValue


class _Arguments(Arguments):
    """A `tack.constant` is compiled in, and a struct is lent, as when kernel code passes them."""

    def _argument(self, name: str, value: Any) -> Spec:
        if isinstance(value, (IntConstant, FloatConstant)) and name not in self._annotations:
            return self._constant(name, value)
        if isinstance(value, StructValue) and self._is_a_parameter(name):
            spec = self._records(name, value._record)
            return spec._replace(struct=value._tack_reader.spec.struct, is_lent_struct=True)
        return super()._argument(name, value)

    def _is_a_parameter(self, name: str) -> bool:
        return name.isidentifier() and not self.hidden and name not in self._annotations


class HostFunction:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._annotations = parameter_types(definition)
        self._variants = Variants(definition, None, Options(parallel=False))

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        definition = self._definition
        definition.check()
        try:
            bound = definition.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{definition.name}(): {error}") from None
        bound.apply_defaults()
        values = list(bound.arguments.values())
        try:
            return self._run(values)
        except Diagnostic as refusal:
            # Vectors come back as NumPy arrays, so a short array may be meant as a vector.
            if "the array '" not in refusal.problem or not any(map(_may_be_vector, values)):
                raise
        return self._run([_as_vector(x) if _may_be_vector(x) else x for x in values])

    def _run(self, values: Sequence[Any]) -> Any:
        definition, words = self._definition, np.empty(MOST_WORDS, np.int64)
        with default_float_mode():
            try:
                names = list(definition.signature.parameters)
                arguments = _Arguments(names, values, self._annotations)
            except (TypeError, ValueError) as error:
                raise type(error)(f"{definition.name}(): {error}") from None
            # As in any kernel, an i64 array makes the precision f64, unless there is an f32 array.
            arguments.hide(RESULT_PLACE, "result", words)
            if _has_single(values):
                arguments.hide("precision", "precision", np.empty(0, np.float32))
            self._variants.complete(arguments)
            for device in filter(None, arguments.devices):
                if device._backend.memory_domain != HOST_MEMORY:
                    raise ValueError(
                        f"{definition.name}() runs on the CPU when Python calls it, but it has an "
                        f"array on {device}: use its .numpy(), or call the function from a kernel"
                    )
            running.run(self._variants, arguments, backend_of("cpu"))
            structs = [struct for each in arguments.reads.structs if (struct := each())]
            return _result(iter(words), {struct.identity: struct for struct in structs})


def _may_be_vector(value: object) -> bool:
    if not isinstance(value, np.ndarray) or not value.size:
        return False
    longest = {1: limits.VECTOR_ROW, 2: limits.MAX_MATRIX_SIDE}.get(value.ndim, 0)
    return max(value.shape, default=1) <= longest


def _as_vector(array: Any) -> list[Any]:
    """Unlike `tolist`, this keeps the type of the numbers."""
    return list(array) if array.ndim == 1 else list(map(list, array))


def _has_single(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return any(map(_has_single, value))
    return isinstance(value, (np.float32, np.complex64))


def _result(words: Iterator[np.int64], structs: Mapping[int, StructType]) -> Any:
    tag = next(words)
    if tag == Tag.STRUCT:
        struct = structs[int(next(words))]
        fields = tuple([_result(words, structs) for _ in struct.fields])
        return struct.cls(*fields) if struct.cls else np.array(fields, struct.numpy_dtype)[()]
    if tag == Tag.TUPLE:
        return tuple([_result(words, structs) for _ in range(next(words))])
    if tag == Tag.TENSOR:
        shape = [next(words) for _ in range(next(words))]
        # Each component starts with its tag.
        numbers = [_scalar(words) for _ in range(np.prod(shape)) if next(words)]
        floats = [number.dtype for number in numbers if number.dtype.kind in "fc"]
        return np.array(numbers, np.result_type(*floats) if floats else None).reshape(shape)
    return _scalar(words).item() if tag == Tag.SCALAR else None


def _scalar(words: Iterator[np.int64]) -> Any:
    type, word = ARRAY_TYPES[next(words)], next(words)
    if type.is_complex:
        return type.numpy_dtype.type(complex(word.view(np.float64), next(words).view(np.float64)))
    return (word.view(np.float64) if type.is_float else word).astype(type.numpy_dtype)
