"""State that Python and the kernels share.

A `Record` is a group of named numbers, in a NumPy structured array. A `Struct` is a group of
arrays, records and other structs. Python owns all of that memory. A kernel gets the struct's
`handle`, a numba structref to the same memory, which is much cheaper to pass than its arrays.
"""

from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from inspect import get_annotations
from typing import Any, ClassVar, Self

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from skreject._online.engine.compiled.compiler import compiled, numba_type
from skreject._storage import raise_damaged


class Record:
    """A class whose annotations, each `int` or `float`, are the fields of a structured dtype."""

    dtype: ClassVar[np.dtype[Any]]
    numba_type: ClassVar[Any]

    def __init_subclass__(cls, more: Mapping[str, type] | None = None) -> None:
        fields = get_annotations(cls) | dict(more or {})
        if taken := [name for name in fields if hasattr(np.record, name)]:
            raise TypeError(f"{cls.__name__} has the fields {taken}, which NumPy's records hide.")
        layout = [(name, "i8" if kind is int else "f8") for name, kind in fields.items()]
        cls.dtype = np.dtype((np.record, layout))
        cls.numba_type = numba.from_dtype(cls.dtype)

    @classmethod
    def zeros(cls, *shape: int) -> Any:
        """An array of such records."""
        return np.zeros(shape, cls.dtype)

    @classmethod
    def zero(cls) -> Self:
        """One such record."""
        return cls.zeros(1)[0]


def array_of(record: type[Record], n_axes: int = 1) -> Any:
    """The numba type of an array of records, for use in `Annotated`."""
    return types.Array(record.numba_type, n_axes, "C")


# numba's cache names these two classes by their paths.
@structref.register
class StructType(types.StructRef):
    """The numba type of every handle. Its fields tell one struct from another."""

    def __init__(self, fields: Any) -> None:
        super().__init__(fields)
        # numba spells out all nested fields in the name, and that in every symbol that it compiles.
        self.name = f"Struct{sha256(self.name.encode()).hexdigest()[:16]}"


class Handle(structref.StructRefProxy):
    """What Python passes to a kernel in place of a struct."""


structref.define_boxing(StructType, Handle)


class HandleMaker:
    """Makes the handles that have some named and typed fields. `name` is unique in the package."""

    def __init__(self, name: str, fields: Mapping[str, Any]) -> None:
        self.name, self.numba_type = name, StructType(list(fields.items()))
        self._value_types = types.Tuple(list(fields.values()))

        def constructor(*values: Any) -> Any:
            """A name for what numba defines below."""

        def make_handle(values: Any) -> Any:
            return constructor(*values)

        structref.define_constructor(constructor, StructType, list(fields))
        self._make = make_handle

    def __call__(self, *values: Any) -> Handle:
        return compiled(self._make, (self._value_types,), self.name)(values)


class Struct:
    """A class whose annotated fields kernels can read and change.

    The constructor's positional arguments fix every shape, and no field is replaced afterwards.
    Fields whose names start with `work` are scratch space, and are not stored.
    """

    arguments: tuple[Any, ...]
    numba_type: ClassVar[Any]
    _fields: ClassVar[list[str]]
    _make_handle: ClassVar[HandleMaker]

    def __init_subclass__(cls) -> None:
        annotations = get_annotations(cls).items()
        fields = {name: kind for name, kind in annotations if not _is_class_variable(kind)}
        cls._fields = list(fields)
        cls._make_handle = HandleMaker(cls.__name__, {n: numba_type(k) for n, k in fields.items()})
        cls.numba_type = cls._make_handle.numba_type

    def __new__(cls, *arguments: Any) -> Self:
        self = super().__new__(cls)
        self.arguments = arguments
        return self

    @cached_property
    def handle(self) -> Handle:
        """What a kernel takes for this struct."""
        values = (getattr(self, name) for name in self._fields)
        return self._make_handle(*(v.handle if isinstance(v, Struct) else v for v in values))

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(getattr(self, name).nbytes for name in self._fields)

    def assign(self, other: Self) -> None:
        """Take over the values of a struct that has the same shapes."""
        for name in self._fields:
            own, value = getattr(self, name), getattr(other, name)
            if isinstance(own, Struct):
                own.assign(value)
            else:
                _as_array(own)[...] = value

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(*self.arguments)
        twin.assign(self)
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("A struct shares memory with its handle, so it is stored by `to_state`.")

    def to_state(self) -> dict[str, Any]:
        """A copy of the fields as numbers, plain arrays and dicts. Records go by field name."""
        return {n: _dump(getattr(self, n)) for n in self._fields if not n.startswith("work")}

    def load(self, state: dict[str, Any], path: str) -> None:
        """Copy in the state of a struct that was made with the same arguments, and check it.

        A field that `state` lacks or gives as None stays as it is.
        """
        for name in self._fields:
            if not name.startswith("work") and state.get(name) is not None:
                _load(getattr(self, name), state[name], f"{path}.{name}")
        for name, (values, low, high) in self.index_ranges().items():
            if not np.all((values >= low) & (values <= high)):
                raise_damaged(f"{path}.{name}", f"must lie between {low} and {high}")

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        """What kernels use as an index, unchecked, with its lowest and highest valid value."""
        return {}


class StoredStruct(Struct):
    """A struct that is stored on its own, and so with its constructor's arguments."""

    def to_state(self) -> dict[str, Any]:
        """The arguments and the fields."""
        return {"arguments": list(self.arguments)} | super().to_state()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        self = cls(*state["arguments"])
        self.load(state, cls.__name__)
        return self


def _is_class_variable(annotation: Any) -> bool:
    return getattr(annotation, "__origin__", None) is ClassVar


def _as_array(field: Any) -> Any:
    """A single record is a view of an array that holds only it."""
    return field.base if isinstance(field, np.record) else field


def _dump(field: Any) -> Any:
    if isinstance(field, Struct):
        return field.to_state()
    if isinstance(field, np.record):
        return dict(zip(field.dtype.names or (), field.item(), strict=True))
    if field.dtype.names:
        return {name: field[name].copy() for name in field.dtype.names}
    return field.copy()


def _load(field: Any, value: Any, path: str) -> None:
    by_name = isinstance(field, Struct) or field.dtype.names is not None
    if not issubclass(type(value), dict if by_name else np.ndarray):
        raise_damaged(path, f"must not be of type {type(value).__name__}")
    if isinstance(field, Struct):
        field.load(value, path)
    elif by_name:
        for name in value.keys() & field.dtype.names:
            if isinstance(field, np.record):
                _load_number(field, name, value[name], f"{path}.{name}")
            else:
                _load(field[name], value[name], f"{path}.{name}")
    elif (value.dtype, value.shape) == (field.dtype, field.shape):
        field[...] = value
    else:
        expected = f"{field.dtype} in shape {field.shape}"
        raise_damaged(path, f"must hold {expected}; got {value.dtype}, {value.shape}")


def _load_number(record: Any, name: str, value: Any, path: str) -> None:
    if record.dtype[name].kind == "f":
        if type(value) is not float:
            raise_damaged(path, f"must be a float; got {value!r}")
    elif type(value) is not int or not 0 <= value < 2**53:
        raise_damaged(path, f"must be a count; got {value!r}")
    record[name] = value
