"""A world model on pixels that keeps its objects: keypoints, an interaction network, and a decoder that moves them.

It is trained on frames and actions alone. `sprites.py` finds each body's colour, outline and pose in the frames, and
draws them again, with no learned weights. What is learned is which body the actions steer, and how bodies of each look
move and collide. No frame shows a velocity, so the network carries its own from step to step, and corrects it by how
far each predicted pose missed the one that is then seen.

B counts episodes, T steps, and N bodies, of which the pusher is the last.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.nets.interaction import POSE_UNITS, ContactModel
from svibjax.baselines.nets.layers import Inputs, weighted_mean
from svibjax.baselines.nets.sprites import KINDS, Sprites, draw, track
from svibjax.evaluation.problem import Shape

_SIZES, _SIZE_STEP = np.linspace(0.08, 0.2, 7, dtype=np.float32), 0.02  # a size is coded by its nearness to each
_FASTEST = np.array([0.3, 0.3, 3], np.float32)  # limits on the rates of a pose, which keep early training finite
_MEMORY = 0.99  # of the running mean of the pusher's colour


def _looks(sprites: Sprites) -> Array:
    """[B, N, 3 + KINDS + sizes]: the features from which the network must infer a body's mass and drag."""
    sizes = jnp.exp(-(((sprites.sizes[..., None] - _SIZES) / _SIZE_STEP) ** 2))
    return jnp.concatenate([2 * sprites.colors - 1, jax.nn.one_hot(sprites.kinds, KINDS), sizes], axis=-1)


class KeypointDynamics(ContactModel):
    """Predicts the frames [B, T, H, W, 3] after each action. The sizes are those of `ContactModel`."""

    def __init__(self, factory: LayerFactory, shape: Shape, **sizes: int) -> None:
        super().__init__(factory, 3 + KINDS + len(_SIZES), **sizes)
        self.side = shape.side
        self.steered = nnx.BatchStat(jnp.zeros(4, jnp.float32))  # running sums of the pusher's colour, and of 1

    def _note_pusher(self, sprites: Sprites, poses: Array, actions: Array) -> None:
        """Update the pusher's colour with that of the body whose first moves follow `actions` [B, T, 2] best."""
        moves = jnp.diff(poses[:, : actions.shape[1] + 1, :, :2], axis=1)
        best = (moves * actions[:, :, None]).sum(axis=(1, 3)).argmax(axis=1)
        colors = sprites.colors[np.arange(len(best)), best]
        self.steered[...] = _MEMORY * self.steered[...] + jnp.append(colors.mean(axis=0), 1)

    def _with_pusher_last(self, sprites: Sprites, poses: Array) -> tuple[Sprites, Array]:
        color = self.steered[:3] / jnp.maximum(self.steered[3], 1)
        misfits = jnp.where(sprites.present, ((sprites.colors - color) ** 2).sum(axis=-1), np.inf)
        rows, order = np.arange(len(poses))[:, None], jnp.argsort(-misfits, axis=1)
        return jax.tree.map(lambda field: field[rows, order], sprites), poses.swapaxes(1, 2)[rows, order].swapaxes(1, 2)

    def _observe(self, sprites: Sprites, poses: Array, actions: Array) -> tuple[Array, Array]:
        """Predict each of `poses` [B, T + 1, N, 3] from the one before. Returns the last states, and the misses."""
        bodies, codes = {"outlines": sprites.outlines, "present": sprites.present}, self.codes(_looks(sprites)[:, :-1])
        period = 2 * np.pi / sprites.tips

        def advance(states: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
            seen, after = given[0], self.step(bodies, codes, states, given[1])
            misses = seen - after[..., :3]
            turn = jnp.where(sprites.kinds > 0, (misses[..., 2] + period / 2) % period - period / 2, 0)
            misses = misses.at[..., 2].set(turn) * sprites.present[..., None]
            return jnp.concatenate([seen, jnp.clip(after[..., 3:] + misses, -_FASTEST, _FASTEST)], axis=-1), misses

        at_rest = jnp.concatenate([poses[:, 0], jnp.zeros_like(poses[:, 0])], axis=-1)
        last, misses = jax.lax.scan(advance, at_rest, (poses[:, 1:].swapaxes(0, 1), actions.swapaxes(0, 1)))
        return last, misses.swapaxes(0, 1)

    def perceive(self, inputs: Inputs) -> tuple[Sprites, Array]:
        """The bodies in the frames `source`, and their states [B, N, 6] in the last of those frames."""
        sprites, poses = self._with_pusher_last(*track(inputs["source"], inputs["slots"].shape[1] + 1))
        return sprites, self._observe(sprites, poses, inputs["past_actions"])[0]

    def imagine(self, sprites: Sprites, states: Array, actions: Array) -> Array:
        """The poses [B, T, N, 3] after each of `actions` [B, T, 2], from the result of `perceive`."""
        bodies = {"outlines": sprites.outlines, "present": sprites.present}
        return self.unroll(bodies, self.codes(_looks(sprites)[:, :-1]), states, actions)[..., :3]

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        sprites, states = self.perceive(inputs)
        return draw(sprites, jnp.nan_to_num(self.imagine(sprites, states, inputs["actions"])), self.side)

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        """How far each predicted pose lies from the pose that is found in the next frame."""
        clips = jnp.concatenate([inputs["source"], inputs["target"]], axis=1)
        sprites, poses = track(clips, inputs["slots"].shape[1] + 1)
        self._note_pusher(sprites, poses, inputs["past_actions"])
        actions = jnp.concatenate([inputs["past_actions"], inputs["actions"]], axis=1)
        misses = self._observe(*self._with_pusher_last(sprites, poses), actions)[1]
        return weighted_mean(jnp.sqrt(((misses / POSE_UNITS) ** 2).sum(axis=-1) + 1e-5), inputs)
