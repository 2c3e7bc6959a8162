"""Unit quaternions, as scalars for shaders and as arrays [..., 4] with w first."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Matrix, Vec


class Quaternion(NamedTuple):
    """A quaternion, as its real part and its imaginary part."""

    w: Scalar
    axis: Vec

    @staticmethod
    def of(array: Scalar) -> "Quaternion":
        return Quaternion(array[..., 0], Vec.of(array[..., 1:]))

    def stack(self) -> Array:
        return jnp.stack(jnp.broadcast_arrays(self.w, *self.axis), axis=-1)

    def after(self, first: "Quaternion") -> "Quaternion":
        """The product that applies `first` and then this rotation."""
        axis = first.axis * self.w + self.axis * first.w + self.axis.cross(first.axis)
        return Quaternion(self.w * first.w - self.axis.dot(first.axis), axis)

    def unit(self) -> "Quaternion":
        scale = ops.rsqrt(self.w * self.w + self.axis.dot(self.axis))
        return Quaternion(self.w * scale, self.axis * scale)

    @property
    def matrix(self) -> Matrix:
        w, (x, y, z) = self
        return Matrix(
            Vec(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            Vec(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            Vec(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        )


def rotation_matrix(quaternion: Scalar) -> Array:
    """The matrices [..., 3, 3] of unit quaternions [..., 4], as `Object.rotation` takes them."""
    return jnp.stack([row.stack() for row in Quaternion.of(jnp.asarray(quaternion)).matrix], axis=-2)


def multiply(first: Scalar, second: Scalar) -> Array:
    """The product of quaternions [..., 4]. As a rotation, it applies `second` and then `first`."""
    return Quaternion.of(jnp.asarray(first)).after(Quaternion.of(jnp.asarray(second))).stack()
