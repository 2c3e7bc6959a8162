"""Make one clip: the beginning of one of a scene's worlds, joined to the ending of the same world or of the other."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import balanced_choice, below, example_key, random_words, uniform
from svibjax.core.types import Tensor
from svibjax.objects.backgrounds import background_names
from svibjax.objects.paints import linear
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.starts import blanked
from svibjax.tasks.movi.violations.records import ViolationClips
from svibjax.tasks.movi.violations.sampler.bodies import BODY_DRAWS, BODY_WORDS, draw_worlds, ground_colors, palette
from svibjax.tasks.movi.violations.sampler.screens import Screen
from svibjax.tasks.movi.violations.sampler.setting import (
    FIRST_SWAP,
    LAST_SWAP,
    LAST_SWAP_AT_WALL,
    SETTING_DRAWS,
    Setting,
    draw_setting,
)
from svibjax.tasks.movi.violations.vocabulary import (
    BODIES,
    CLIPS_PER_SCENE,
    DIFFERENCES_OF,
    LENGTH,
    SCREENS,
    SLOTS,
    TEXTURES,
    WALL,
    WALL_SLOT,
)
from svibjax.tasks.movi.vocabulary import FRAME_RATE

ROUND = 12  # scenes, among which any number of principles can take equal turns
_LABEL_WORDS, _LOOK_DRAWS = 5, 12
_ORDERS = np.array(list(itertools.permutations(range(CLIPS_PER_SCENE))), np.int32)
_WORLD_OF_SLOT = np.array([0, 1, 0, *[-1] * (SLOTS - WALL_SLOT - 1)], np.int32)  # −1 for both
_BRICK = "#b4563c"
_PAIR_FIELDS = ("collisions", "collision_points", "collision_normals", "contacts")
_PATH_FIELDS = ("positions", "rotations", "velocities", "angular_velocities")


class Source(NamedTuple):
    """The arrays that all clips of a task share.

    Attributes:
        root: The task's root key.
        principles: [ROUND]: the principles that the scenes take in turn.
        has_twins: Whether each scene has four clips. Otherwise it has one, which is possible.
    """

    root: Tensor
    principles: Tensor
    has_twins: Tensor


def _with_screens(worlds: Clips, setting: Setting) -> Clips:
    """Fill the screens' slots, and empty those of the bystanders that the setting leaves out."""
    positions, rotations = jax.vmap(Screen.poses, (0, 1), 1)(setting.screens, setting.tilts)
    turning = jnp.asarray(jnp.gradient(setting.tilts, axis=0))[..., None] * np.array([[[FRAME_RATE, 0, 0]]], np.float32)
    arms = rotations[..., 2] * (setting.screens.height / 2)[None, :, None]
    paths = dict(zip(_PATH_FIELDS, (positions, rotations, jnp.cross(turning, arms), turning), strict=True))
    fields: dict[str, Array | float] = {"sizes": 1.0, "factors": -1}
    for end, frame in (("start", 0), ("end", -1)):
        fields |= {f"{end}_positions": positions[frame], f"{end}_rotations": rotations[frame]}
    return worlds.replace(
        **{name: worlds[name].at[BODIES:].set(value) for name, value in fields.items()},
        **{name: worlds[name].at[:, BODIES:].set(path) for name, path in paths.items()},
        object_present=jnp.append(setting.has_body, setting.has_screen),
        stretches=jnp.ones((SLOTS, 3), jnp.float32).at[BODIES:].set(jax.vmap(lambda each: each.sides)(setting.screens)),
    )


def _looks(rng: Rng, word: Array, scene: Clips, ground: Array) -> dict[str, Array]:
    """The objects' colours and textures. The screens are dull, and lighter or darker than the `ground`."""
    shade = jnp.sqrt(ground.mean())
    shade += jnp.where(shade > rng.uniform(0.4, 0.6), -1.0, 1.0) * rng.uniform(0.16, 0.26)
    dull = (shade + rng.uniform(-0.1, 0.1, (3,))) ** 2
    colors = jnp.asarray(palette())[scene.factors[:, 1]].at[WALL_SLOT].set(linear(_BRICK).astype(np.float32))
    textures = jnp.zeros(SLOTS, jnp.int32).at[WALL_SLOT].set(TEXTURES.index("painted_brick"))
    return {"colors": colors.at[BODIES:].set(dull[None]), "textures": textures.at[BODIES:].set(below(word, 2))}


def _spliced(scene: Clips, setting: Setting, worlds: Array, swap_frame: Array) -> dict[str, Array]:
    """The fields of the objects in the clip that is in `worlds[0]` before the swap, and in `worlds[1]` from it on."""
    is_after = np.arange(LENGTH, dtype=np.int32) >= swap_frame
    in_world = (_WORLD_OF_SLOT < 0)[None] | (_WORLD_OF_SLOT[None] == jnp.where(is_after, worlds[1], worlds[0])[:, None])
    exists = in_world & scene.object_present[None]
    is_present = exists.any(axis=0)
    boxes, concealed = (
        jnp.concatenate([field, jnp.zeros_like(field[:, :SCREENS])], axis=1)
        for field in (setting.boxes, setting.concealed)
    )
    # Nothing touches a screen, and a subject touches the wall only in the wall's own world.
    events = {name: scene[name] for name in (*_PAIR_FIELDS, "overlaps")} | {"projected_boxes": boxes}
    paths = {name: scene[name] for name in _PATH_FIELDS} | {"concealed": concealed}
    fixed = {name: field for name, field in scene.items() if name not in (*events, *paths, "camera_positions")}
    is_seen = (boxes[:, :2].any(axis=-1) & scene.object_present[None, :2]).any(axis=1)
    first_seen = jnp.argmax(is_seen & is_after).astype(jnp.int32)
    return {
        **blanked(fixed, is_present),
        **jax.vmap(blanked, (0, None))(paths, is_present),
        **jax.vmap(blanked)(events, exists),
        "exists": exists,
        "violation_frame": jnp.where(worlds[0] == worlds[1], -1, first_seen),
    }


@dataclasses.dataclass(frozen=True)
class ViolationSampler:
    """Makes one clip. Everything but its two worlds depends on its scene's number alone."""

    retries_often = False

    def __call__(self, source: Source, index: Array, /) -> ViolationClips:
        quarter = jnp.stack([index[0] >> 2, index[0] << 30 | index[1] >> 2])
        number = jnp.where(source.has_twins, quarter, index)
        counts = (_LABEL_WORDS, BODY_WORDS, BODY_DRAWS + SETTING_DRAWS + _LOOK_DRAWS)
        words = random_words(example_key(jnp.asarray(source.root), number), sum(counts))
        labels, body_words, draws = jnp.split(words, np.cumsum(counts[:-1]))
        rng = Rng(uniform(draws))

        principle = jnp.asarray(source.principles)[balanced_choice(source.root, number, ROUND)]
        difference = jnp.asarray(DIFFERENCES_OF)[principle, below(labels[0], DIFFERENCES_OF.shape[1])]
        kind = jnp.asarray(_ORDERS)[below(labels[1], len(_ORDERS)), index[1] % CLIPS_PER_SCENE]
        worlds = jnp.stack([kind % 2, jnp.where(source.has_twins, kind // 2, kind % 2)])
        last_swap = jnp.where(difference == WALL, LAST_SWAP_AT_WALL, LAST_SWAP)
        swap_frame = FIRST_SWAP + below(labels[2], last_swap + 1 - FIRST_SWAP)
        background = below(labels[3], len(background_names()))

        scene = draw_worlds(rng, body_words, difference, swap_frame, background)
        setting = draw_setting(rng, scene, difference, swap_frame)
        scene = _with_screens(scene, setting)
        scene = scene.replace(**_looks(rng, labels[4], scene, jnp.asarray(ground_colors())[background]))
        return ViolationClips(
            _spliced(scene, setting, worlds, swap_frame),
            index=index,
            valid=setting.is_sound & (index[0] >> 31 == 0),
            possible=worlds[0] == worlds[1],
            principle=principle,
            difference=difference,
            worlds=worlds,
            swap_frame=swap_frame,
            camera_positions=setting.camera.position,
            camera_targets=jnp.broadcast_to(setting.camera.target, (LENGTH, 3)),
            focal=setting.camera.focal,
            background=background,
            terrain=jnp.stack([rng.uniform(0.8, 1.4), rng.uniform(0.0, 2 * math.pi), rng.uniform(0.0, 100.0)]),
            sun=setting.sun,
            light=jnp.stack([rng.uniform(0.6, 0.9), rng.uniform(0.3, 0.45)]),
        )
