"""Time loading meshes, time drawing them at 128 × 128 against MuJoCo, and measure how well a distance grid would do."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import peers
import trimesh
import tyro
from scipy import ndimage
from scipy.spatial import KDTree

from svibjax import renderers as r
from svibjax.renderers.meshes.triangles import surface_points
from svibjax.runtime.throughput import calls_per_second
from svibjax.tasks.factor_worlds.worlds import CAMERA, FOCAL, LAMPS

BATCH = 64


def torus(triangles: int) -> trimesh.Trimesh:
    """A torus of about this many triangles, as wide as the box and the sphere in `peers.mujoco`."""
    around = round((triangles / 5) ** 0.5)
    return trimesh.creation.torus(1.05, 0.45, triangles // (2 * around), around)


def drawing(path: Path) -> Callable[[], jax.Array]:
    """Make a function that renders a batch of the scene that `peers.mujoco` draws.

    The scene has two copies of the mesh at random places, under CLEVR's three lamps.
    """
    item, random = r.load_mesh(path, size=None), np.random.default_rng(0)

    def frame(places: jax.Array) -> r.Frame:
        colors = (0.8, 0.1, 0.1), (0.1, 0.8, 0.1)
        objects = [item._replace(position=at, material=r.Material(c)) for at, c in zip(places, colors, strict=True)]
        lamps = [r.lamp(at, 200.0) for at in LAMPS.values()]
        return r.render(r.make_scene(objects, r.Camera(CAMERA, focal=FOCAL), lamps), peers.SIDE, dtype="uint8")

    rows = jax.P("frames")
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("frames",))
    batch = jax.jit(jax.shard_map(jax.vmap(frame), mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False))
    return lambda: batch(random.uniform((-3, -3, 1.5), (3, 3, 1.5), (BATCH, 2, 3)).astype(np.float32)).image


def report_loading() -> None:
    """Time `load_mesh` in each format. The first, untimed load imports the format's parser."""
    suffixes = ("obj", "ply", "stl", "glb")
    print(f"| Triangles | {' | '.join(map(str.upper, suffixes))} |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for count in (100, 5_000, 1_000_000):
            mesh, seconds = torus(count), []
            for suffix in suffixes:
                mesh.export(path := Path(folder) / f"torus.{suffix}")
                started = time.perf_counter()
                r.load_mesh(path)
                seconds.append(time.perf_counter() - started)
            if count > 100:
                print(f"| {len(mesh.faces):,} | {' | '.join(f'{each:.2g} s' for each in seconds)} |")


def report_speed(seconds: float) -> None:
    print("| Triangles in each | Frames/s | MuJoCo's | Ratio | First batch |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for count in (5_000, 50_000):
            (mesh := torus(count)).export(path := Path(folder) / f"{count}.stl")
            started, draw = time.perf_counter(), drawing(path)
            draw().block_until_ready()
            first, before = time.perf_counter() - started, peers.mujoco(seconds, path)
            ours = BATCH * calls_per_second(draw, seconds)
            theirs = statistics.mean([before, peers.mujoco(seconds, path)])
            print(f"| {len(mesh.faces):,} | {ours:,.0f} | {theirs:.1f} | {ours / theirs:.1f}× | {first:.0f} s |")


def grid_mask(mesh: trimesh.Trimesh, nodes: int, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Which rays hit a mesh, found by sphere tracing through a distance grid of `nodes`³.

    An open surface has no inside, so it must be given a thickness of over half a cell to show at all.
    """
    cell, grid = 2.2 / (nodes - 1), np.moveaxis(np.indices((nodes,) * 3), 0, -1)
    points = (surface_points(mesh.triangles, cell / 3) + 1.1) / cell
    cells = KDTree(points).query(grid, distance_upper_bound=3)[0].clip(0, 3)
    travel, is_hit = np.full(len(directions), np.linalg.norm(origin) - 1.8), np.zeros(len(directions), bool)
    for _ in range(3 * nodes):
        places = (origin + directions * travel[:, None] + 1.1) / cell
        distances = ndimage.map_coordinates(cells, places.T, order=1, cval=3)
        travel, is_hit = travel + cell * np.maximum(distances - 0.3, 0.3), is_hit | (distances < 0.6)
    return is_hit


def report_grids() -> None:
    """Print the IoU between a grid's mask and the exact mask, for an open band that is about 80 pixels wide."""
    origin, (down, right) = np.array([0.0, -4.0, 1.5]), np.indices((128, 128)).reshape(2, -1, 1) / 170 - 63.5 / 170
    forward = -origin / np.linalg.norm(origin)
    directions = trimesh.unitize(forward + right * (1, 0, 0) + down * np.cross(forward, (1, 0, 0)))
    band = trimesh.creation.revolve([[0.8, -0.12], [1.0, 0.12]], sections=64)
    print("| Mask IoU of a grid of | An open band |\n|---|--:|")
    exact = band.ray.intersects_any(np.broadcast_to(origin, directions.shape), directions)
    for nodes in (64, 128):
        traced = grid_mask(band, nodes, origin, directions)
        print(f"| {nodes}³ | {(exact & traced).sum() / (exact | traced).sum():.2f} |")


def main(devices: int = 2, seconds: float = 4.0, grids: bool = True) -> None:
    """Print Markdown tables of the speed of meshes and the accuracy of grids. Run it while the machine is idle.

    Args:
        devices: The number of CPU devices to render on.
        seconds: The length of each measurement.
        grids: Whether to measure the accuracy of distance grids too.
    """
    jax.config.update("jax_num_cpu_devices", devices)
    report_loading()
    report_speed(seconds)
    if grids:
        report_grids()


if __name__ == "__main__":
    tyro.cli(main)
