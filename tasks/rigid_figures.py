"""Measure the rigid-body solver on MOVi's sets: its faults in many clips, and its statistics beside PyBullet's.

The comparison needs PyBullet, from the extra `engines`.
"""

import collections
import time

import jax
import numpy as np
import tyro

import svibjax
from svibjax.physics.rigid import Bodies, State, checks
from svibjax.tasks.movi.sampler.simulation import WORLD, solver_states
from svibjax.tasks.movi.vocabulary import FRAME_RATE

BATCH = 250
STATISTICS = ("pairs that meet", "deepest overlap", "last distance from the z axis", "last speed")


def in_bullet(bodies: Bodies, start: State) -> list[float]:
    """The `STATISTICS` of two seconds of one scene of cubes, cylinders and spheres, with Kubric's settings."""
    import pybullet as bullet

    if not bullet.isConnected():
        bullet.connect(bullet.DIRECT)
    bullet.resetSimulation()
    bullet.setGravity(*WORLD.gravity)
    bullet.setPhysicsEngineParameter(restitutionVelocityThreshold=0, warmStartingFactor=0, enableConeFriction=0)
    floor, made = bullet.createMultiBody(0, bullet.createCollisionShape(bullet.GEOM_PLANE)), []
    bullet.changeDynamics(floor, -1, lateralFriction=WORLD.floor_friction, restitution=WORLD.floor_restitution)
    for slot in np.flatnonzero(bodies.present):
        kind, half = (
            (bullet.GEOM_BOX, bullet.GEOM_CYLINDER, bullet.GEOM_SPHERE)[bodies.shape[slot]],
            bodies.scale[slot] / 2,
        )
        shape = bullet.createCollisionShape(kind, radius=half, halfExtents=[half] * 3, height=2 * half)
        made.append(body := bullet.createMultiBody(bodies.mass[slot], shape, useMaximalCoordinates=True))
        material = {"lateralFriction": bodies.friction[slot], "restitution": bodies.restitution[slot]}
        bullet.changeDynamics(body, -1, contactProcessingThreshold=0, **material)
        bullet.resetBasePositionAndOrientation(body, start.position[slot], np.roll(start.quaternion[slot], -1))
        bullet.resetBaseVelocity(body, start.velocity[slot])
    pairs, deepest = set(), 0.0
    for _ in range(480):
        bullet.stepSimulation()
        for _, first, second, *_, gap, force in (contact[:10] for contact in bullet.getContactPoints()):
            deepest = max(deepest, -gap)
            if force > 0 and floor not in (first, second):
                pairs.add(frozenset((first, second)))
    distances = [np.hypot(*bullet.getBasePositionAndOrientation(body)[0][:2]) for body in made]
    speeds = [np.linalg.norm(bullet.getBaseVelocity(body)[0]) for body in made]
    return [len(pairs), deepest, np.mean(distances), np.mean(speeds)]


def statistics(present: np.ndarray, states: State, impulses: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """The `STATISTICS` [B, 4] of B scenes that the solver simulated."""
    ends = (states.position[:, -1, :, :2], states.velocity[:, -1])
    means = [np.linalg.norm(each, axis=2).mean(axis=1, where=present) for each in ends]
    pairs = (impulses[..., :-1] > 0).any(axis=1).sum(axis=(1, 2)) / 2
    return np.stack([pairs, overlaps.max(axis=(1, 2)), *means], axis=1)


def compare(clips: int) -> None:
    task, ours, theirs = svibjax.make("movi/a"), [], []
    for first in range(0, clips, BATCH):
        scenes = jax.device_get(task.sample(first + np.arange(BATCH)))
        bodies, states = jax.device_get(solver_states(scenes, task.cast.models))
        ours.extend(statistics(bodies.present, states, scenes.collisions, scenes.overlaps))
        for row in range(BATCH):
            theirs.append(in_bullet(Bodies(*(each[row] for each in bodies)), State(*(each[row, 0] for each in states))))
    for solver, rows in (("svibjax", ours), ("PyBullet", theirs)):
        for name, column in zip(STATISTICS, np.transpose(rows), strict=True):
            print(f"{solver}, {name}: {described(column)}", flush=True)


def described(values: np.ndarray) -> str:
    mean, error, top = values.mean(), values.std() / len(values) ** 0.5, np.percentile(values, 99)
    return (
        f"mean {mean:.4g} ± {error:.1g}, 99th percentile {top:.3g}, most {values.max():.3g} in clip {values.argmax()}"
    )


def measure(name: str, clips: int, drawn: int) -> None:
    task, found, seconds = svibjax.make(f"movi/{name}"), collections.defaultdict(list), []
    shapes = task.cast.models.solids
    for first in range(0, clips, BATCH):
        started = time.process_time()
        scenes = jax.device_get(task.sample(first + np.arange(BATCH)))
        seconds.append(time.process_time() - started)
        bodies, states = jax.device_get(solver_states(scenes, task.cast.models))
        touched = np.pad(scenes.contacts, [(0, 0), (1, 0), (0, 0), (0, 0)])
        found["overlap"].extend(scenes.overlaps.max(axis=(1, 2)))
        found["energy gain"].extend(checks.energy_gain(shapes, bodies, states, WORLD))
        found["jump"].extend(checks.jump(shapes, bodies, states, FRAME_RATE, WORLD))
        found["tunnels"].extend(checks.tunnels(shapes, bodies, states, touched))
        found["unrest"].extend(checks.unrest(bodies, states, touched))
        if first < drawn:
            found["drawn overlap"].extend(checks.drawn_overlap(shapes, bodies, states))
    print(f"movi/{name}: {1000 * np.median(seconds) / BATCH:.1f} ms of CPU to sample a clip")
    for fault, values in found.items():
        print(f"  {fault}, {len(values)} clips: {described(np.array(values))}", flush=True)


def main(sets: str = "abcde", clips: int = 10_000, drawn: int = 500, compared: int = 2000) -> None:
    """Print the figures of docs/rigid-bodies.md. Each count of clips is rounded up to a multiple of 250.

    Args:
        sets: The letters of the sets to measure.
        clips: How many clips of each set's training split are checked.
        drawn: In how many of them the overlap of the drawn surfaces is measured, which is slow.
        compared: How many tosses of MOVi-A both solvers simulate.
    """
    if compared:
        compare(compared)
    for name in sets:
        measure(name, clips, drawn)


if __name__ == "__main__":
    tyro.cli(main)
