"""`Record`, the immutable container of named arrays in which examples and frames are returned."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from svibjax.core.types import Document


class Record(Mapping[str, Any]):
    """An immutable set of named arrays, which are read as `record.name` or `record["name"]`.

    A record is a pytree, so it passes through `jit` and `vmap`. It is also a mapping, so Grain and PyTorch can collate
    it. A subclass annotates the type and shape of each field that it may hold. A field that was not asked for, such as
    an optional output, is absent rather than None: test for it with `"name" in record`.

    Args:
        fields: The arrays by name, as a mapping or as (name, array) pairs.
        **more: Further arrays by name.

    Examples:
        >>> import numpy as np
        >>> from svibjax.tasks import Record
        >>> class Dots(Record):
        ...     count: np.ndarray
        ...     positions: np.ndarray
        >>> batch = Dots(count=np.array([1, 3], np.int32), positions=np.zeros((2, 3, 2), np.float32))
        >>> batch
        Dots(count=int32[2], positions=float32[2, 3, 2])
        >>> batch.select(1)
        Dots(count=int32[], positions=float32[3, 2])
        >>> batch.replace(count=batch.count + 1)["count"].tolist()
        [2, 4]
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
        """The error message for an attempt to assign to the field `name`."""
        return f"{type(self).__name__} is frozen; use record.replace({name}=...), or dict(record) for a dictionary."

    def copy(self) -> Document:
        """Copy the fields into a plain dictionary.

        Returns:
            A new dictionary, which may be changed. It shares its arrays with the record.
        """
        return dict(self._arrays)

    def replace(self, **fields: object) -> Self:
        """Make a copy of the record in which some fields are replaced or added.

        Args:
            **fields: The new arrays, by name.

        Returns:
            A record of the same class.
        """
        return type(self)(self._arrays, **fields)

    def select(self, rows: int | np.integer | slice | list[int] | jax.Array | np.ndarray | None) -> Self:
        """Index the first axis of every field, to pick examples out of a batch.

        Args:
            rows: An integer, which drops the axis; a slice, a list or array of indices, or a boolean mask; or None,
                which adds a first axis of length 1.

        Returns:
            A record of the same class.
        """

        def pick(field: jax.Array) -> jax.Array:
            if isinstance(rows, int) and isinstance(field, jax.Array) and field.ndim and 0 <= rows < len(field):
                # `field[rows]` would copy the index to the device, which a transfer guard forbids.
                return jax.lax.index_in_dim(field, rows, keepdims=False)
            return field[rows]

        return type(self)({name: pick(field) for name, field in self._arrays.items()})


def where_rows(is_chosen: jax.Array, chosen: PyTree, others: PyTree) -> PyTree:
    """Choose between two pytrees of arrays row by row. `is_chosen` has the shape of each array's leading axes."""
    return jax.tree.map(
        lambda one, other: jnp.where(jnp.expand_dims(is_chosen, range(is_chosen.ndim, one.ndim)), one, other),
        chosen,
        others,
    )


def _register(kind: type[Record]) -> None:
    """Register a record class as a pytree, whose leaves are its fields in the order of their names."""

    def flatten(record: Record) -> tuple[list[tuple[jax.tree_util.DictKey, object]], tuple[str, ...]]:
        names = tuple(sorted(record))
        return [(jax.tree_util.DictKey(name), record[name]) for name in names], names

    jax.tree_util.register_pytree_with_keys(kind, flatten, lambda names, fields: kind(zip(names, fields, strict=True)))


_register(Record)
