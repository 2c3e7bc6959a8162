"""Time whole MOVi-A clips at 128 px beside PyBullet with MuJoCo's renderer, and beside Blender's Cycles.

Everything runs on one core, in one run, and is timed by processor time. The peers are given svibjax's own tosses. It
needs `pip install pybullet mujoco`, and Debian's libosmesa6 and blender.
"""

import itertools
import json
import math
import multiprocessing
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.environ |= {"MUJOCO_GL": "osmesa", "LP_NUM_THREADS": "0"}  # with one core, Mesa is fastest without threads

import jax  # noqa: E402
import mujoco  # noqa: E402
import numpy as np  # noqa: E402
import pybullet  # noqa: E402
import tyro  # noqa: E402
from scipy.spatial.transform import Rotation  # noqa: E402

import svibjax  # noqa: E402
from svibjax.core.records import Record  # noqa: E402
from svibjax.tasks.movi.sampler.simulation import WORLD  # noqa: E402
from svibjax.tasks.movi.vocabulary import FOCAL, LENGTH, MAX_LENGTH  # noqa: E402

SIDE, BATCH, STEPS_PER_FRAME = 128, 32, 20
# For each way to run MuJoCo: the side of its shadow maps, its samples in a pixel, and whether it draws the masks too.
PEER_SETTINGS = {
    "shadows, smooth edges and masks": (256, 4, True),
    "shadows only": (256, 0, False),
    "no shadows, smoothing or masks": (0, 0, False),
}


def seconds_of(call: Callable[..., object], *arguments: object) -> float:
    """The processor time that a call takes, until its result is ready."""
    started = time.process_time()
    jax.block_until_ready(call(*arguments))
    return time.process_time() - started


def first_two_batches(task_id: str, length: int) -> tuple[float, float]:
    """The processor time to make a task and its first batch of one clip, and the time of its second batch."""
    jax.config.update("jax_enable_compilation_cache", False)
    started = time.process_time()
    task = svibjax.make(task_id, length=length, image_size=SIDE)
    jax.block_until_ready(task.batch([0]))
    return time.process_time() - started, seconds_of(task.batch, [1])


def print_first_batches() -> None:
    """Time the start of the simplest and the richest set, with the default and the greatest length."""
    for task_id, length in itertools.product(("movi/a", "movi/e"), (LENGTH, MAX_LENGTH)):
        with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
            first, second = fresh_process.apply(first_two_batches, (task_id, length))
        print(f"{task_id}, {length:,} frames: the first batch takes {first:.1f} s, and the second {second:.2f} s")


def start_bullet() -> None:
    """Set PyBullet up as Kubric does. All clips share its floor, which is quicker than a reset for each."""
    pybullet.connect(pybullet.DIRECT)
    pybullet.setGravity(*WORLD.gravity)
    pybullet.setPhysicsEngineParameter(restitutionVelocityThreshold=0, warmStartingFactor=0, enableConeFriction=0)
    floor = pybullet.createMultiBody(0, pybullet.createCollisionShape(pybullet.GEOM_PLANE))
    pybullet.changeDynamics(floor, -1, lateralFriction=WORLD.floor_friction, restitution=WORLD.floor_restitution)


def simulate_in_bullet(clip: Record) -> np.ndarray:
    """Simulate a toss, and return each frame's positions and quaternions [T, objects, 7]."""
    bodies = []
    for slot in np.flatnonzero(clip.object_present):
        kind = (pybullet.GEOM_BOX, pybullet.GEOM_CYLINDER, pybullet.GEOM_SPHERE)[clip.variants[slot]]
        half, turn = clip.sizes[slot] / 2, Rotation.from_matrix(clip.start_rotations[slot]).as_quat()
        shape = pybullet.createCollisionShape(kind, radius=half, halfExtents=[half] * 3, height=2 * half)
        mass, place = clip.masses[slot], clip.start_positions[slot]
        bodies.append(body := pybullet.createMultiBody(mass, shape, -1, place, turn, useMaximalCoordinates=True))
        pybullet.changeDynamics(body, -1, lateralFriction=clip.frictions[slot], restitution=clip.restitutions[slot])
        pybullet.resetBaseVelocity(body, clip.start_velocities[slot])
    poses = []
    for _ in range(LENGTH):
        for _ in range(STEPS_PER_FRAME):
            pybullet.stepSimulation()
        poses.append([np.concatenate(pybullet.getBasePositionAndOrientation(body)) for body in bodies])
    for body in bodies:
        pybullet.removeBody(body)
    return np.array(poses)


def mujoco_renderer(clip: Record, shadow_side: int, samples: int) -> mujoco.Renderer:
    """One renderer for all clips, with this clip's camera and lights, and with meshes as coarse as 128 px allows."""

    def spaced(values: np.ndarray) -> str:
        return " ".join(map(str, values))

    lights = "".join(
        f'<light pos="{spaced(at)}" dir="{spaced(-at)}" diffuse=".3 .3 .3" directional="{str(number == 3).lower()}"/>'
        for number, at in enumerate(clip.lights)
    )
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><statistic extent="10"/><visual><headlight active="0"/>
        <global offwidth="{SIDE}" offheight="{SIDE}"/>
        <quality shadowsize="{shadow_side}" offsamples="{samples}" numslices="16" numstacks="8" numquads="1"/></visual>
        <worldbody>{lights}<body name="origin"/>
        <camera name="eye" pos="{spaced(clip.camera_positions[0])}" mode="targetbody" target="origin"
                fovy="{math.degrees(2 * math.atan(0.5 / FOCAL))}"/>
        <geom type="plane" size="40 40 5"/></worldbody></mujoco>"""
    )
    renderer, data = mujoco.Renderer(model, SIDE, SIDE, max_geom=16), mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer.update_scene(data, "eye")
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadow_side > 0
    for flag in (mujoco.mjtRndFlag.mjRND_REFLECTION, mujoco.mjtRndFlag.mjRND_SKYBOX, mujoco.mjtRndFlag.mjRND_HAZE):
        renderer.scene.flags[flag] = False
    return renderer


def draw_in_mujoco(renderer: mujoco.Renderer, clip: Record, poses: np.ndarray, with_masks: bool) -> list[np.ndarray]:
    """Draw a clip's frames, and its masks if asked. The objects go straight into MuJoCo's list of things to draw."""
    kinds = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER, mujoco.mjtGeom.mjGEOM_SPHERE
    scene, slots, pictures = renderer.scene, np.flatnonzero(clip.object_present), []
    rotations = Rotation.from_quat(poses[..., 3:].reshape(-1, 4)).as_matrix().reshape(*poses.shape[:2], 9)
    scene.ngeom = 1 + len(slots)
    for places, turns in zip(poses[..., :3], rotations, strict=True):
        for slot, place, turn in zip(slots, places, turns, strict=True):
            geom, size, color = scene.geoms[1 + slot], np.full(3, clip.sizes[slot] / 2.0, float), clip.colors[slot]
            mujoco.mjv_initGeom(geom, kinds[clip.variants[slot]], size, place, turn, np.float32([*color, 1]))
            geom.segid, geom.objid, geom.category = 1 + slot, 1 + slot, mujoco.mjtCatBit.mjCAT_DYNAMIC
        for is_mask in (False, True)[: 1 + with_masks]:
            scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = scene.flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = is_mask
            pictures.append(renderer.render())
    return pictures


def cycles_seconds(clip: Record) -> float:
    """The processor time that Blender's Cycles takes for one frame from the middle of a clip, at 64 samples."""
    present = np.flatnonzero(clip.object_present)
    fields = {name: clip[name][present] for name in ("variants", "sizes", "colors", "factors")}
    fields |= {name: clip[name][LENGTH // 2, present] for name in ("positions", "rotations")}
    fields |= {"camera": clip.camera_positions[0], "lights": clip.lights}
    script, settings = Path(__file__).with_name("movi_blender.py"), json.dumps(jax.tree.map(np.ndarray.tolist, fields))
    command = ["blender", "--background", "--factory-startup", "--threads", "1", "--python", script, "--", settings]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"^seconds (\S+)", output, re.MULTILINE)[0])


def main(batches: int = 4, peer_clips: int = 8, cycles: bool = True, starts: bool = False) -> None:
    """Print the rates.

    Args:
        batches: How many batches of 32 clips svibjax is timed on.
        peer_clips: How many clips PyBullet and MuJoCo are timed on, in each setting.
        cycles: Whether to time Blender too.
        starts: Time the first batch of a fresh process instead, for short and for long clips.
    """
    if starts:
        print_first_batches()
        return
    task = svibjax.make("movi/a", image_size=SIDE)
    rows = np.arange(batches * BATCH).reshape(batches, BATCH)
    jax.block_until_ready(task.batch(rows[0]))  # it compiles
    whole, sampling = (sum(seconds_of(run, row) for row in rows) for run in (task.batch, task.sample))
    ours = rows.size / whole
    print(f"svibjax: {ours:.1f} clips/s, of which placing and the solver take {sampling / whole:.0%}")

    # The peers get clips with every number of objects in turn, so that few clips have the mean number.
    sampled = [jax.device_get(task.sample(row)).select(at) for row in rows for at in range(BATCH)]
    by_count = {int(clip.object_present.sum()): clip for clip in sampled}
    clips = [by_count[count] for count in np.resize(sorted(by_count), peer_clips)]
    start_bullet()
    paths: list[np.ndarray] = []
    bullet = seconds_of(lambda: paths.extend(map(simulate_in_bullet, clips))) / peer_clips
    print(f"PyBullet alone: {1 / bullet:.1f} clips/s")
    for name, (shadow_side, samples, with_masks) in PEER_SETTINGS.items():
        with mujoco_renderer(clips[0], shadow_side, samples) as renderer:
            draw_in_mujoco(renderer, clips[0], paths[0][:1], with_masks)  # Mesa compiles its shaders
            jobs = zip(clips, paths, strict=True)
            drawing = sum(seconds_of(draw_in_mujoco, renderer, *job, with_masks) for job in jobs)
        rate = 1 / (bullet + drawing / peer_clips)
        print(f"PyBullet and MuJoCo, {name}: {rate:.2f} clips/s; svibjax is {ours / rate:.1f} times as fast")
    if cycles:
        rate = 1 / (bullet + LENGTH * cycles_seconds(by_count[6]))
        print(f"PyBullet and Cycles at 64 samples: {rate:.4f} clips/s; svibjax is {ours / rate:,.0f} times as fast")


if __name__ == "__main__":
    tyro.cli(main)
