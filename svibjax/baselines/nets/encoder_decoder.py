"""The structure that all five SVIB baselines share: an encoder makes tokens, and a patch decoder draws the target."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.nets.layers import Inputs, as_floats, join_patches, weighted_mean
from svibjax.baselines.nets.model import Model
from svibjax.baselines.nets.transformer import Transformer, positional_encoding_2d
from svibjax.core.types import Document
from svibjax.evaluation.problem import Shape

_DARK = -3.0  # added to the decoder's logits, so that the first predictions are nearly black


class Encoder(nnx.Module):
    """The base of the encoders, which map the inputs to tokens [B, N, width]."""

    width: int

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        raise NotImplementedError

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        """The loss with which a two-stage model trains its encoder alone, in the first stage."""
        raise NotImplementedError


class PatchDecoder(nnx.Module):
    """A transformer that draws all patches of an image in one pass, from fixed queries that attend to the tokens.

    It is not autoregressive, and never sees the target. With `sigmoid`, its outputs are logits that are trained by
    cross-entropy, which penalises a faint edge far more than squared error does. `patch` is the side of a patch in
    pixels, and `periodic` is as for `positional_encoding_2d`.
    """

    def __init__(
        self,
        factory: LayerFactory,
        side: int,
        inputs: int,
        *,
        patch: int,
        width: int,
        blocks: int,
        heads: int,
        dropout: float,
        periodic: bool = False,
        sigmoid: bool = False,
    ) -> None:
        self.periodic, self.sigmoid = periodic, sigmoid
        self.project = factory.linear(inputs, width, bias=False)
        self.stack = Transformer(factory, width, blocks, heads, dropout, reads_memory=True)
        self.paint = factory.linear(width, 3 * patch**2)
        self.cells, self.patch, self.width, self.drops = side // patch, patch, width, dropout > 0

    def __call__(self, tokens: Array, rngs: nnx.Rngs) -> Array:
        cells, patch, queries = self.cells, self.patch, positional_encoding_2d(self.cells, self.width, self.periodic)
        # Without dropout, the queries are the same for all examples until they attend to the tokens, so one copy does.
        queries = jnp.broadcast_to(queries, (len(tokens) if self.drops else 1, *queries.shape))
        drawn = self.stack(queries, rngs, self.project(tokens))
        return join_patches(self.paint(drawn).astype(jnp.float32).reshape(len(drawn), cells, cells, -1), patch)


class EncoderDecoder(Model):
    """An encoder of the class `kind`, followed by a `PatchDecoder`. It returns images [B, H, W, 3] from 0 to 1."""

    def __init__(
        self, kind: Callable[..., Encoder], factory: LayerFactory, shape: Shape, *, encoder: Document, decoder: Document
    ) -> None:
        self.encoder: Encoder = kind(factory, shape, **encoder)
        self.decoder = PatchDecoder(factory, shape.side, self.encoder.width, **decoder)

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        drawn = self.decoder(self.encoder(inputs, rngs), rngs)
        return nnx.sigmoid(drawn + _DARK) if self.decoder.sigmoid else jnp.clip(drawn, 0, 1)

    def segment(self, inputs: Inputs, rngs: nnx.Rngs) -> Array | None:
        return self.encoder.masks(inputs, rngs) if hasattr(self.encoder, "masks") else None

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        unclamped = self.decoder(self.encoder(inputs, rngs), rngs)
        if self.decoder.sigmoid:
            return weighted_mean(
                optax.sigmoid_binary_cross_entropy(unclamped + _DARK, as_floats(inputs["target"])), inputs
            )
        return weighted_mean((unclamped - as_floats(inputs["target"])) ** 2, inputs)
