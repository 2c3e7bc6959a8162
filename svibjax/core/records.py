"""The container for examples."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn, Self

import jax
import numpy as np

from svibjax.core.types import Document


class Record(Mapping[str, Any]):
    """Named arrays, read as `record.name` or `record["name"]`. It is frozen: `replace` makes a changed copy.

    It is a pytree for JAX and a mapping for Grain and PyTorch. A subclass annotates the type and shape of each
    field that it may hold, and what was not asked for is absent.
    """

    _arrays: dict[str, Any]

    def __init__(self, fields: Mapping[str, object] | Iterable[tuple[str, object]] = (), /, **more: object) -> None:
        object.__setattr__(self, "_arrays", dict(fields, **more))

    def __init_subclass__(cls) -> None:
        _register(cls)

    def __getitem__(self, name: str) -> Any:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __getattr__(self, name: str) -> Any:
        if name in self._arrays:
            return self._arrays[name]
        raise AttributeError(f"{type(self).__name__} has no field {name!r}; it holds: {', '.join(self)}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(self._refusal(name))

    def __setitem__(self, name: str, value: NoReturn) -> NoReturn:
        raise TypeError(self._refusal(name))

    def __or__(self, other: Mapping[str, object]) -> Document:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, object]) -> Document:
        return {**other, **self}

    def __ior__(self, other: Mapping[str, object]) -> Self:
        return self.replace(**other)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return type(self), (self._arrays,)

    def __repr__(self) -> str:
        shown = (
            f"{name}={field.dtype}{list(field.shape)}" if hasattr(field, "shape") else f"{name}={field!r}"
            for name, field in self.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _refusal(self, name: str) -> str:
        return f"{type(self).__name__} is frozen; use record.replace({name}=...), or dict(record) for a dictionary."

    def copy(self) -> Document:
        """The fields in a dictionary, which may be changed."""
        return dict(self._arrays)

    def replace(self, **fields: object) -> Self:
        """A copy with these fields set."""
        return type(self)(self._arrays, **fields)

    def select(self, rows: int | np.integer | slice | list[int] | jax.Array | np.ndarray | None) -> Self:
        """Index the first axis of every field."""

        def pick(field: jax.Array) -> jax.Array:
            if isinstance(rows, int) and isinstance(field, jax.Array) and field.ndim and 0 <= rows < len(field):
                return jax.lax.index_in_dim(field, rows, keepdims=False)  # `[]` would copy the number to the device
            return field[rows]

        return type(self)({name: pick(field) for name, field in self._arrays.items()})


def _register(kind: type[Record]) -> None:
    def flatten(record: Record) -> tuple[list[tuple[jax.tree_util.DictKey, object]], tuple[str, ...]]:
        names = tuple(sorted(record))
        return [(jax.tree_util.DictKey(name), record[name]) for name in names], names

    jax.tree_util.register_pytree_with_keys(kind, flatten, lambda names, fields: kind(zip(names, fields, strict=True)))


_register(Record)
