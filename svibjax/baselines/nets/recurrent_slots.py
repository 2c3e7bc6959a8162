"""Slots that follow objects through a clip, after SAVi (Kipf et al., 2022), trained on nothing but the clip's frames.

In each frame, Slot Attention corrects the slots that the frame before predicted. As in Invariant Slot Attention, a slot
has a place and an extent, and attends near that place. It is decoded as a soft blob of one colour. Slot 0 is for the
background: it attends everywhere, and is decoded as a smooth picture.

B counts clips, T frames, K slots, N pixels and F the features of a pixel, of which the first three are its colour.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.nets.layers import Chain, Inputs, as_floats, cell_centres, mlp, weighted_mean
from svibjax.baselines.nets.model import Model
from svibjax.evaluation.problem import Shape

_FIRST_PASSES = 3  # over the first frame, in which the slots must find their objects
_FIRST_EXTENT, _LEAST_EXTENT = 0.15, 0.02  # in image widths
_LEAST_AREA = 0.3  # in pixels
_MOMENTUM = 0.5  # the share of its last move that a slot is predicted to repeat
_CONTRAST = 4.0  # colours are centred on 0 and multiplied by this
_WAVES = 4  # the background is a sum of products of cosines, with this many frequencies along each axis
# Brightness and two axes of chroma, and how far along each a pixel strays from its slot's colour. Shading changes an
# object's brightness far more than its chroma.
_COLOR_AXES = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]], np.float32) / np.sqrt([[3], [2], [6]], dtype=np.float32)
_BACKGROUND_NOISE, _OBJECT_NOISE = (0.08, 0.03, 0.03), (0.2, 0.04, 0.04)
_TAILS = 4.0  # the noise has heavy tails, for highlights and shadows; it would be Gaussian at infinity
_SPLIT_COST = 0.7  # the weight of the term of the loss that favours a few large slots over many small ones


class Slots(NamedTuple):
    """The state of the slots. Lengths are in image widths."""

    look: Array  # [B, K, width], the state of the GRU
    mean: Array  # [B, K, F], a running mean of the features of the slot's pixels
    place: Array  # [B, K, 2]
    extent: Array  # [B, K, 1], the variance of the slot's pixels about its place, along each axis
    size: Array  # [B, K, 1], the log of the slot's area, which is 0 for an area of one row of pixels
    velocity: Array  # [B, K, 2], per frame


def _color_likelihoods(colors: Array, means: Array, noise: tuple[float, ...]) -> Array:
    """[..., K, N]: the log density, up to a constant, of `colors` [..., 3, N] about `means` [..., K, 3, 1 or N]."""
    axes = _COLOR_AXES / np.array(noise, np.float32)[:, None]
    colors, means = jnp.matmul(axes, colors), jnp.matmul(axes, means)
    squares = sum((colors[..., None, axis, :] - means[..., axis, :]) ** 2 for axis in range(3))
    return -_TAILS * jnp.log1p(squares / (2 * _TAILS)) - float(np.log(np.divide(noise, _BACKGROUND_NOISE)).sum())


class RecurrentSlots(Model):
    """Segments clips [B, T, H, W, 3] into masks [B, T, H, W].

    `channels` are those of the encoder's convolutions, `width` is the size of a slot's look, and `window` is the number
    of frames in the pieces into which training cuts a clip.
    """

    def __init__(
        self, factory: LayerFactory, shape: Shape, *, slots: int, channels: tuple[int, ...], width: int, window: int
    ) -> None:
        self.count, self.side, self.window, self.features = slots, shape.side, window, 3 + channels[-1]
        self.convs = Chain([factory.conv(*pair, (3, 3)) for pair in itertools.pairwise([3, *channels])])
        self.embed = factory.linear(channels[-1], channels[-1])
        self.first_look = factory.parameter((2, width), 0.5)
        self.query = mlp(factory, width, 2 * width, 2 + self.features, gain=0.1)
        self.update, self.gate = factory.gru(self.features + 1, width), factory.linear(width, 1, gain=0.1)
        self.decode = mlp(factory, width, 2 * width, 2 + 3, gain=0.1)
        self.decode_background = factory.linear(width, 3 * _WAVES**2, gain=0.03)

    def _first_slots(self, clips: int) -> Slots:
        """The background's slot, and then the others, evenly spread over a disc as a sunflower's seeds are."""
        numbers, zeros = np.arange(self.count), np.zeros((self.count, 1), np.float32)
        turns = 0.42 * np.sqrt(np.maximum(numbers - 0.5, 0) / (self.count - 1)) * np.exp(2.39996j * numbers)
        first = Slots(
            look=self.first_look[...][np.minimum(numbers, 1)],
            mean=jnp.tile(zeros, self.features),
            place=0.5 + jnp.stack([turns.real, turns.imag], axis=-1, dtype=jnp.float32),
            extent=jnp.full_like(zeros, _FIRST_EXTENT**2),
            size=jnp.asarray(zeros),
            velocity=jnp.tile(zeros, 2),
        )
        return jax.tree.map(lambda field: jnp.broadcast_to(field, (clips, *field.shape)), first)

    def _basis(self) -> np.ndarray:
        """[4, N]: each pixel's 1, x, y and x² + y², whose weighted sums give the distances from any place."""
        x, y = cell_centres(self.side, self.side).reshape(-1, 2).T
        return np.stack([np.ones_like(x), x, y, x**2 + y**2])

    def _blobs(self, slots: Slots, height: Array, sharpness: Array) -> Array:
        """[..., K, 4]: the weights on `_basis` of logits that fall with the squared distance from each slot's place."""
        is_object = np.broadcast_to(np.arange(self.count)[:, None] > 0, slots.extent.shape)
        fall = jnp.exp(sharpness) / (2 * slots.extent) * is_object
        at_origin = height - fall * (slots.place**2).sum(axis=-1, keepdims=True)
        return jnp.concatenate([at_origin, 2 * fall * slots.place, -fall], axis=-1)

    def _encode(self, clips: Array) -> Array:
        """[T, B, 4 + F, N]: the basis, and then the features of each pixel."""
        frames = _CONTRAST * (as_floats(clips).swapaxes(0, 1) - 0.5)
        maps = jnp.concatenate([frames, self.embed(nnx.relu(self.convs(frames)))], axis=-1, dtype=jnp.float32)
        maps = maps.reshape(*maps.shape[:2], -1, self.features).swapaxes(2, 3)
        return jnp.concatenate([jnp.broadcast_to(self._basis(), (*maps.shape[:2], 4, maps.shape[3])), maps], axis=2)

    def _correct(self, slots: Slots, frame: Array) -> tuple[Slots, Array]:
        """One round of Slot Attention on an encoded frame. Also gives the attention's logits [B, K, N]."""
        # A logit is a blob, less the squared distance of a pixel's features from the slot's mean, plus a learned term.
        height, sharpness, query = jnp.split(self.query(slots.look).astype(jnp.float32), [1, 2], axis=-1)
        blobs = self._blobs(slots, 3 * height - (slots.mean**2).sum(axis=-1, keepdims=True), sharpness - 1)
        logits = jnp.concatenate([blobs, 2 * slots.mean + 3 * query], axis=-1) @ frame
        won, places, squares, features = jnp.split(nnx.softmax(logits, axis=1) @ frame.swapaxes(1, 2), [1, 3, 4], -1)
        # A slot that wins no pixel stays where it is, and spreads out again.
        area = won + _LEAST_AREA
        place = (places + _LEAST_AREA * slots.place) / area
        squares += _LEAST_AREA * ((slots.place**2).sum(axis=-1, keepdims=True) + 2 * _FIRST_EXTENT**2)
        extent = jnp.maximum(squares / area - (place**2).sum(axis=-1, keepdims=True), 0) / 2 + _LEAST_EXTENT**2
        size = jnp.log(area / self.side)
        look = self.update(slots.look, jnp.concatenate([features / area, size / 2], axis=-1))[0].astype(jnp.float32)
        mean = slots.mean + nnx.sigmoid(self.gate(look)) * (features - won * slots.mean) / area
        return Slots(look, mean, place, extent, size, place - slots.place + slots.velocity), logits

    def _follow(self, clips: Array) -> tuple[Slots, Array]:
        """The slots in each frame, with a leading axis [T], and the logits [T, B, K, N] of their attention."""
        frames = self._encode(clips)

        def settle(slots: Slots, _: None) -> tuple[Slots, None]:
            return self._correct(slots, frames[0])[0]._replace(velocity=slots.velocity), None

        def advance(slots: Slots, frame: Array) -> tuple[Slots, tuple[Slots, Array]]:
            move = _MOMENTUM * slots.velocity
            slots, logits = self._correct(slots._replace(place=slots.place + move, velocity=move), frame)
            return slots, (slots, logits)

        first = jax.lax.scan(settle, self._first_slots(len(clips)), length=_FIRST_PASSES)[0]
        return jax.lax.scan(advance, first, frames)[1]

    def _likelihoods(self, slots: Slots, clips: Array) -> Array:
        """[T, B, K, N]: the log of the probability that each slot covers each pixel, and gives it its colour."""
        height, sharpness, tint = jnp.split(self.decode(slots.look).astype(jnp.float32), [1, 2], axis=-1)
        means = (0.5 + slots.mean[..., :3] / _CONTRAST + tint)[..., None]
        across, down = np.cos(np.pi * np.arange(_WAVES, dtype=np.float32)[:, None] * self._basis()[1:3, None])
        amplitudes = self.decode_background(slots.look[:, :, :1]).reshape(*means.shape[:2], 1, 3, _WAVES**2)
        background = means[:, :, :1] + amplitudes @ (across[:, None] * down).reshape(_WAVES**2, -1)
        colors = as_floats(clips).swapaxes(0, 1).reshape(*means.shape[:2], -1, 3).swapaxes(2, 3)
        fits = [
            _color_likelihoods(colors, background, _BACKGROUND_NOISE),
            _color_likelihoods(colors, means[:, :, 1:], _OBJECT_NOISE),
        ]
        covers = nnx.log_softmax(self._blobs(slots, 3 * height, sharpness) @ self._basis(), axis=2)
        return covers + jnp.concatenate(fits, axis=2)

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        clips = inputs["source"]
        return self._follow(clips)[1].argmax(axis=2).swapaxes(0, 1).reshape(clips.shape[:-1])

    segment = __call__

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        """The negative log likelihood of each pixel's colour under the decoded slots, and two further terms.

        One teaches the attention to give each pixel to the slot that explains it. The other is the entropy of the
        slots' shares of the foreground, which rises when an object is split between slots.
        """
        clips, window = inputs["source"], min(self.window, inputs["source"].shape[1])
        pieces = clips[:, : clips.shape[1] // window * window].reshape(-1, window, *clips.shape[2:])
        slots, logits = self._follow(pieces)
        joint = self._likelihoods(slots, pieces)
        explained = jax.lax.stop_gradient(nnx.softmax(joint, axis=2))
        losses = -jax.nn.logsumexp(joint, axis=2) - (explained * nnx.log_softmax(logits, axis=2)).sum(axis=2)
        sizes = slots.size[:, :, 1:]
        splits = -_SPLIT_COST * (jnp.exp(sizes) * nnx.log_softmax(sizes, axis=2)).sum(axis=2) / self.side
        return weighted_mean((losses + splits).mean(axis=(0, 2)).reshape(len(clips), -1), inputs)
