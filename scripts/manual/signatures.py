"""Signatures and docstrings, read from the imported objects."""

import builtins
import collections.abc
import enum
import functools
import inspect
import re
import typing

_WIDTH = 88
_FOREIGN_TYPES = {*vars(builtins), *collections.abc.__all__, *typing.__all__, "PathLike", "Path"}
_FOREIGN_TYPES |= {"ndarray", "dtype", "ArrayLike"}


def definitions(cls, name):
    """What each class in the MRO has under that name, the nearest first."""
    return [vars(base)[name] for base in cls.__mro__ if name in vars(base)]


def is_property(member):
    return isinstance(member, (property, functools.cached_property))


def is_function(member):
    """This includes device functions and class methods."""
    return inspect.isfunction(inspect.unwrap(member))


def docstring(value):
    """A function's, class's or property's own, and not the one that `dataclass` makes up."""
    text = inspect.cleandoc(value.__doc__ or "")
    is_made_up = inspect.isclass(value) and text.startswith(f"{value.__name__}(")
    return "" if is_made_up else text


def member_docstring(cls, name):
    """An override without one inherits its base's."""
    described = [each for each in definitions(cls, name) if is_property(each) or is_function(each)]
    return next(filter(None, map(docstring, described)), "")


def signature(name, value, public_types, *, is_method=False):
    """As it would be written in Python, less the annotations that would tell a user nothing."""
    if inspect.isclass(value) and issubclass(value, (enum.Enum, BaseException)):
        return f"class {name}"
    found = inspect.signature(inspect.unwrap(value))
    parameters = [
        each.replace(annotation=_annotation(each.annotation, public_types))
        for each in list(found.parameters.values())[is_method:]
    ]
    is_class = inspect.isclass(value)
    result = found.empty if is_class else _annotation(found.return_annotation, public_types)
    head = ("class " if is_class else "async " if inspect.iscoroutinefunction(value) else "") + name
    tail = "" if result is found.empty else f" -> {result}"
    parts = _with_separators(parameters)
    if len(line := f"{head}({', '.join(parts)}){tail}") <= _WIDTH:
        return line
    return "".join([f"{head}(\n", *(f"    {part},\n" for part in parts), f"){tail}"])


def _with_separators(parameters):
    parts, has_star = [], False
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not has_star:
            parts.append("*")
        has_star |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        parts.append(str(each))
    return parts


class _Verbatim(str):
    __repr__ = str.__str__


def _annotation(annotation, public_types):
    if annotation is inspect.Parameter.empty:
        return annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"\b[a-z_][\w.]*\.(?=\w)", "", text)  # Modules.
    text = re.sub(r"ndarray\[.*?dtype\[\w+\]\]|ndarray\[Any, Any\]", "ndarray", text)
    words = set(re.findall(r"[A-Za-z_]\w*", re.sub(r"'.*?'", "", text)))
    is_telling = text != "Any" and "ForwardRef" not in words and "~" not in text  # A TypeVar.
    if is_telling and words <= _FOREIGN_TYPES | public_types:
        return _Verbatim(text)
    return inspect.Parameter.empty
