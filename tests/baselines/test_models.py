"""The networks, on made-up inputs."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from svibjax.baselines import list_models
from svibjax.baselines.config import RunConfig
from svibjax.baselines.models import MODELS
from svibjax.baselines.recipes import PRESETS, preset_recipe
from svibjax.baselines.training.optimizer import first_state, stages_of, train_step
from svibjax.evaluation.problem import Shape

COUNT, CLASSES = 6, tuple("abcdef")
IMAGINERS = list_models()[:5]
# World models and video models need clips that obey physics, so their families test them.
ON_MADE_UP = [name for name, baseline in MODELS.items() if not baseline.problem_id.startswith(("dynamics", "movi"))]
# These programs take far longer to optimise than to run.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})


def plan_of(model, preset, frames=3, **changes):
    recipe = dataclasses.replace(preset_recipe(model, preset), **changes)
    return RunConfig(model, preset, recipe, Shape(recipe.image_size, frames, CLASSES, tuple("uvwxyz"), (4, 4, 4)), 0, 0)


def made_up(config):
    random, side, frames = np.random.default_rng(0), config.shape.side, config.shape.frames
    inputs = {"valid": np.ones(COUNT, bool), "label": np.arange(COUNT)}

    def pictures(*axes):
        """Four squares of colour."""
        return random.integers(0, 256, (*axes, 2, 2, 3), np.uint8).repeat(side // 2, -2).repeat(side // 2, -3)

    if config.model in IMAGINERS:
        source = pictures(COUNT)
        factors = {"discrete": random.integers(0, 4, (COUNT, 2, 3)), "continuous": random.random((COUNT, 2, 2))}
        return inputs | factors | {"source": source, "target": source[:, ::-1]}
    if config.model.startswith("time"):
        inputs |= {"label": random.random((COUNT, 6)) < 0.5, "intervals": random.integers(0, 150, (COUNT, 3, 2))}
        return inputs | {"images": pictures(COUNT, 3, frames)}
    words = np.stack([np.arange(COUNT) // 3 + 1, np.arange(COUNT) % 3 + 3], axis=1)
    if config.model.startswith(("caption", "motion")):
        return inputs | {"words": words, "images": pictures(COUNT, frames)}
    corners = random.uniform(0, 0.5, (COUNT, frames, 2, 2))
    boxes = np.concatenate([corners, corners + random.uniform(0.1, 0.5, corners.shape)], axis=-1)
    boxes[0, :, 1] = 0  # as in `up`, which has no object
    return inputs | {"words": np.stack([words, words], 1), "boxes": boxes, "images": pictures(COUNT, frames)}


def size_of(network, start):
    return sum(network.initial[name].size for name in network.parameters if name.startswith(start))


# The rest take up to 45 s each to compile, or repeat these networks.
QUICK = ("i2i-cnn", "language", "coordinate", "ppr-fcn", "time-only", "caption", "caption-blind")


@pytest.mark.parametrize(
    "model", [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in ON_MADE_UP]
)
def test_the_loss_falls_until_a_batch_is_known_by_heart(model):
    config = plan_of(model, "tiny", steps=300, first_steps=300 * model.startswith("ssm"))
    network, inputs, key = config.network(), made_up(config), jax.random.key(0)
    state = {"weights": network.initial}
    for stage in stages_of(config.recipe):
        state = quick_jit(functools.partial(first_state, network, config.recipe, stage))(state["weights"])
        step = quick_jit(lambda state, stage=stage: train_step(network, config.recipe, stage, state, inputs, key))
        before, losses = state["weights"], []
        for _ in stage.steps:
            state, loss, _ = step(state)
            losses.append(float(loss))
        assert losses[-1] < 0.2 * losses[0]
    if model.startswith("ssm"):
        frozen = [name for name in before if name.startswith("encoder")]
        assert all((before[name] == state["weights"][name]).all() for name in frozen)

    outputs = np.asarray(quick_jit(network.predict)(state["weights"], inputs))
    if model in IMAGINERS:
        targets = inputs["target"] / 255
        assert np.mean((outputs - targets) ** 2) < 0.25 * targets.var(axis=0).mean()
    else:
        np.testing.assert_array_equal(outputs > 0 if model.startswith("time") else outputs.argmax(1), inputs["label"])


@pytest.mark.parametrize(
    ("model", "encoder", "decoder"),
    [
        ("i2i-cnn", 574_464, 4_757_424),
        ("i2i-vit", 3_700_800, 4_782_000),
        ("ssm-vae", 2_974_531, 4_757_424),
        ("ssm-slot", 1_234_884 - 192, 4_757_424),  # Flax's GRU has one bias where PyTorch's has two
        ("oracle", 2_563_200, 4_782_000),
    ],
)
def test_parameter_counts_are_the_published_ones(model, encoder, decoder):
    network = plan_of(model, "paper").network()
    assert (size_of(network, "encoder"), size_of(network, "decoder")) == (encoder, decoder)


@pytest.mark.parametrize(("frames", "count"), [(1, 11_176_512), (3, 33_166_272)])
def test_the_backbones_are_as_large_as_torchvisions_without_a_head(frames, count):
    assert size_of(plan_of("ppr-fcn", "paper", frames).network(), "backbone") == count


@pytest.mark.long
@pytest.mark.parametrize("preset", PRESETS[1:])
@pytest.mark.parametrize("model", ON_MADE_UP)
def test_each_preset_traces_in_bfloat16(model, preset):
    config = dataclasses.replace(plan_of(model, preset), bfloat16=True)
    network, inputs = config.network(), made_up(config)
    for stage in stages_of(dataclasses.replace(config.recipe, steps=10)):
        state = jax.eval_shape(functools.partial(first_state, network, config.recipe, stage), network.initial)
        step = functools.partial(train_step, network, config.recipe, stage)
        after, loss, _ = jax.eval_shape(step, state, inputs, jax.random.key(0))
        assert loss.shape == () and {leaf.dtype.name for leaf in jax.tree.leaves(after)} == {"float32", "int32"}


@pytest.mark.parametrize(
    ("model", "unread"), [("oracle", "source"), ("i2i-vit", "discrete"), ("caption-image-only", "words")]
)
def test_a_model_answers_without_what_it_must_not_read(model, unread):
    config = plan_of(model, "tiny")
    network, withheld = config.network(), (unread, "target", "label", *MODELS[model].hidden)
    inputs = {name: field for name, field in made_up(config).items() if name not in withheld}
    assert jax.eval_shape(network.predict, network.initial, inputs).shape[0] == COUNT
