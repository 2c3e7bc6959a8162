"""Render clips with the outputs that need more than one frame's scene: flow, object coordinates and point tracks."""

import dataclasses
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.errors import match_names
from svibjax.core.keys import example_key, random_words, root_key
from svibjax.core.mapping import map_examples
from svibjax.core.records import Record
from svibjax.renderers.annotations import flow_3d, object_coordinates
from svibjax.renderers.point_tracks import Tracks, point_tracks
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import STILL_OUTPUTS
from svibjax.tasks.options import check_frames
from svibjax.tasks.rendering import RenderRequest, render_clips

TRACKS = 256  # in a clip, as in TAP-Vid-Kubric
TRACK_FIELDS = Tracks._fields
_FLOW_STEPS = {"forward_flow": 1, "backward_flow": -1}
_ANNOTATIONS = (*_FLOW_STEPS, "object_coordinates", "tracks")
OUTPUTS = (*STILL_OUTPUTS[True], *_ANNOTATIONS)

SceneAt = Callable[[Record, Array], Scene]
DrawClips = Callable[[SceneAt, int, Mesh, Record, RenderRequest], Mapping[str, Array]]


@dataclasses.dataclass(frozen=True)
class _Annotator:
    """Computes the `outputs` of one clip from its rendered frames, whose numbers are `times`."""

    scene_at: SceneAt
    times: tuple[int, ...]
    outputs: tuple[str, ...]

    def __call__(self, _: None, rendered: tuple[Record, dict[str, Array]]) -> dict[str, Array]:
        clip, drawn = rendered
        times, masks, depth = np.array(self.times, np.int32), drawn["masks"], drawn["depth"]
        scenes_at = jax.vmap(lambda time: self.scene_at(clip, time))
        scenes, fields = scenes_at(times), {}
        for name in filter(self.outputs.__contains__, _FLOW_STEPS):
            others = scenes_at(times + _FLOW_STEPS[name])
            fields[name] = jnp.stack(jax.vmap(flow_3d)(scenes, others, masks, depth), axis=-1)
        if "object_coordinates" in self.outputs:
            fields["object_coordinates"] = jax.vmap(object_coordinates)(scenes, masks, depth)
        if "tracks" in self.outputs:
            words = random_words(example_key(jnp.asarray(root_key("tracks")), clip.index), 2 * TRACKS)
            fields |= point_tracks(scenes, masks, depth, drawn["normals"], words.reshape(2, TRACKS))._asdict()
        return fields


def render_annotated(
    scene_at: SceneAt, length: int, mesh: Mesh, clips: Record, request: RenderRequest, draw: DrawClips = render_clips
) -> dict[str, Array]:
    """Render a batch of clips as `render_clips` does, with any of the `OUTPUTS`.

    Flow leads to the clip's next or previous frame, whether or not that one is rendered. Tracks cover the rendered
    frames.

    Args:
        scene_at: `scene_at(clip, time)` builds the scene of one clip at a traced frame number. For the flow at the
            clip's ends, that number may be −1 or `length`.
        length: The number of frames in a whole clip.
        mesh: The devices that the batch is split over.
        clips: The batch, with its field `index`, which decides the query points.
        request: The frames, size and outputs to render.
        draw: Renders the frames, with the arguments and results of `render_clips`.
    """
    outputs = match_names("output", request.outputs, OUTPUTS)
    annotations = tuple(name for name in outputs if name in _ANNOTATIONS)
    needed = ["depth"] * bool(annotations) + ["normals"] * ("tracks" in outputs)
    stills = [name for name in STILL_OUTPUTS[True] if name in (*outputs, *needed)]
    drawn = draw(scene_at, length, mesh, clips, request._replace(outputs=stills))
    fields = {name: field for name, field in drawn.items() if name in outputs or name not in needed}
    if not annotations:
        return fields
    annotator = _Annotator(scene_at, check_frames(request.frames, length), annotations)
    return fields | map_examples(annotator, mesh, 1, None, (clips, {name: drawn[name] for name in ("masks", *needed)}))
