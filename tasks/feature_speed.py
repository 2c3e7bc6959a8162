"""Time every feature through Python and through its command, beside the bare work that its job needs.

Each feature runs at a usual size and at ten times it, with a warm compile cache, on examples of a random seed. A gap is
the feature's time divided by the bare work's. For a command, the bare work includes starting Python and JAX.
"""

import ast
import base64
import collections
import contextlib
import csv
import functools
import hashlib
import http.client
import http.server
import io
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import jax
import numpy as np
import trimesh
import tyro
import zstandard
from matplotlib.figure import Figure
from PIL import Image
from scipy.ndimage import gaussian_filter, uniform_filter

import svibjax
from svibjax import baselines, metrics, renderers
from svibjax.baselines.arguments import configure_run
from svibjax.baselines.training.stepping import steps_from
from svibjax.runtime.process import use_all_cores, use_compile_cache

SPRITES, SOLIDS, CAPTIONS, TABLES = "svib/dsprites/S-NA", "svib/clevr/M-A", "vsr/random", "dynamics/dsprites/M-NA"
RELATIONS = "stupd/static"
SEED, BATCH, MODEL = random.randrange(10**6), 64, "i2i-cnn"
WORDS = re.findall(r"\w+", "the cup seems to stand beside a chair whose shadow falls toward it")
CANDIDATES = 29  # the scenes that reading an image's factors must draw: the rivals, and each object moved each way
FLAGS = f"--split test --seed {SEED} --image-size 128"
NEW_NAMES = (f"out-{number}" for number in itertools.count())


class Job(NamedTuple):
    """One feature at one size: the call, the bare work, and the command line. Each may write to a new path, `out`."""

    call: Callable[[str], object]
    bare: Callable[[], object]
    command: str | None = None


FEATURES: list[tuple[str, int, str, Callable[[int], Job]]] = []


def feature(name: str, size: int, needs: str) -> Callable:
    """Register a function that makes a feature's `Job` for a size. `needs` describes the bare work."""
    return lambda make_job: FEATURES.append((name, size, needs, make_job)) or make_job


def task(task_id: str = SPRITES, side: int = 128) -> svibjax.Task:
    return svibjax.make(task_id, split="test", seed=SEED, image_size=side)


def drain(values: Iterable[object]) -> None:
    collections.deque(map(jax.block_until_ready, values), 0)


@functools.cache
def exported(count: int, layout: str = "native", task_id: str = SPRITES) -> Path:
    return Path(svibjax.export(task(task_id), next(NEW_NAMES), format=layout, count=count).out)


def files(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern))


def decode(paths: Iterable[Path]) -> None:
    for path in paths:
        Image.open(path).load()


def draw_and_save(count: int, task_id: str = SPRITES, *, encodes: bool = True, apart: bool = False) -> None:
    """Render examples, and save their images and masks as PNGs or as they are, in one file or `apart`."""
    with Path(name := next(NEW_NAMES)).open("wb") as whole:
        for batch in map(jax.device_get, task(task_id).epoch(BATCH, episodes=count)):
            pictures = (picture for field in batch.values() if field.shape[1:3] == (128, 128) for picture in field)
            for picture in pictures:
                if encodes:
                    Image.fromarray(picture).save(
                        f"{name}-{next(NEW_NAMES)}" if apart else whole, "PNG", compress_level=1
                    )
                else:
                    whole.write(picture)


@feature("`stream`, CLEVR", 64, "Rendering")
def stream(count: int) -> Job:
    made = task(SOLIDS)
    scenes = made.sample(np.arange(BATCH))
    return Job(
        lambda _: drain(itertools.islice(made.stream(BATCH), count // BATCH)),
        lambda: drain(made.render(scenes) for _ in range(count // BATCH)),
    )


def export(layout: str, task_id: str, count: int) -> Job:
    return Job(
        lambda out: svibjax.export(task(task_id), out, format=layout, count=count),
        lambda: draw_and_save(count, task_id, encodes=layout != "arrayrecord", apart=layout == "native"),
        f"generate {task_id} {FLAGS} --format {layout} --count {count} --out {{out}}",
    )


def load(layout: str, count: int) -> Job:
    dataset, order = svibjax.load(exported(count, layout)), np.random.default_rng(SEED).permutation(count)
    pictures = files(exported(count), "*/*.png")
    Path(packed := next(NEW_NAMES)).write_bytes(
        zstandard.compress(b"".join(map(bytes, map(np.ravel, dataset[0].values()))))
    )
    return Job(
        lambda _: collections.deque(map(dataset.__getitem__, order), 0),
        (lambda: [len(zstandard.decompress(Path(packed).read_bytes())) for _ in order])
        if layout == "arrayrecord"
        else lambda: decode(pictures),
    )


for kind in ("native", "parquet", "arrayrecord"):
    work = "Rendering, writing" if kind == "arrayrecord" else "Rendering, Pillow's PNGs"
    feature(f"`export`, {kind}", 64, work)(functools.partial(export, kind, SPRITES))
feature("`export`, chats", 64, "Rendering, Pillow's PNGs")(functools.partial(export, "chat", CAPTIONS))
for kind in ("native", "parquet", "arrayrecord"):
    feature(f"`load`, {kind}, shuffled", 64, "Reading, decoding")(functools.partial(load, kind))


@feature("`verify`", 64, "Reading, SHA-256")
def verify(count: int) -> Job:
    folder = exported(count)
    return Job(
        lambda _: svibjax.verify(folder),
        lambda: [hashlib.sha256(path.read_bytes()).digest() for path in files(folder, "*/*.*")],
        f"verify {folder}",
    )


@feature("`read_svib`", 64, "Reading, decoding")
def read_svib(count: int) -> Job:
    folder = exported(count)
    return Job(
        lambda _: svibjax.read_svib(folder),
        lambda: (
            decode(files(folder, "0*/*.png")),
            [json.loads(path.read_bytes()) for path in files(folder, "0*/*.json")],
        ),
    )


@feature("`render_svib`", 64, "Rendering, Pillow's PNGs")
def render_svib(count: int) -> Job:
    folder = exported(count)
    return Job(
        lambda out: svibjax.render_svib(folder, out),
        lambda: draw_and_save(count, apart=True),
        f"render {folder} --out {{out}}",
    )


@feature("`preview`, CLEVR", 8, "Rendering, Pillow's PNGs")
def preview(count: int) -> Job:
    def bare() -> None:
        for batch in map(jax.device_get, task(SOLIDS).epoch(8, episodes=count)):
            Image.fromarray(np.vstack([*batch.source, *batch.target])).save(io.BytesIO(), "PNG")

    return Job(
        lambda out: svibjax.preview(task(SOLIDS), count=count, out=f"{out}.png"),
        bare,
        f"preview {SOLIDS} {FLAGS} --count {count} --out {{out}}.png",
    )


def imperfect(images: np.ndarray) -> np.ndarray:
    """Stand in for a good model's predictions [B, H, W, 3], with a little blur and noise."""
    noise = np.random.default_rng(SEED).normal(0, 5, images.shape)
    return np.clip(gaussian_filter(images.astype(float), (0, 0.5, 0.5, 0)) + noise, 0, 255).astype(np.uint8)


def draw_and_compare(pictures: int, side: int = 128) -> None:
    for batch in task(side=side).epoch(BATCH, episodes=pictures // 2):
        squared_errors(np.stack([batch.source, batch.source, batch.target], axis=1))


@feature("`score`, images", 16, f"Decoding, rendering and comparing {CANDIDATES} candidates")
def score_images(count: int) -> Job:
    references, folder = exported(count), Path(next(NEW_NAMES))
    folder.mkdir()
    for index, image in enumerate(imperfect(svibjax.read_svib(references).target)):
        Image.fromarray(image).save(folder / f"{index}.png")
    return Job(
        lambda _: metrics.score(references, folder),
        lambda: (
            decode([*files(folder, "*"), *files(references, "*/*[et].png")]),
            draw_and_compare(count * CANDIDATES),
        ),
        f"score {references} {folder}",
    )


@feature("`score_rollout`, 4 steps", 64, "Rendering, squared errors")
def score_rollout(count: int) -> Job:
    made = svibjax.make(SPRITES, split="test", seed=SEED, steps=4)
    return Job(
        lambda _: metrics.score_rollout(lambda batch: batch.source, made, count=count),
        lambda: [squared_errors(batch.frames) for batch in made.epoch(BATCH, episodes=count)],
    )


def squared_errors(clips: jax.Array) -> list[float]:
    return [np.square(clip[1:].astype(np.float32) - clip[:1]).sum() for clip in np.asarray(clips)]


@feature("`ssim`", 16, "SciPy's five local means")
def ssim(count: int) -> Job:
    images = np.random.default_rng(SEED).random((count, 128, 128, 3), np.float32)
    return Job(
        lambda _: metrics.ssim(images, images), lambda: [uniform_filter(images, (1, 7, 7, 1)).size for _ in range(5)]
    )


@feature("`fg_ari`, `mbo`", 64, "Counting pairs of labels, twice")
def slot_masks(count: int) -> Job:
    truth, slots = np.random.default_rng(SEED).integers(0, 6, (2, count, 128, 128), np.uint8)
    return Job(
        lambda _: (metrics.fg_ari(truth, slots), metrics.mbo(truth, slots)),
        lambda: [
            np.bincount((6 * ours + theirs).ravel())
            for _ in range(2)
            for ours, theirs in zip(truth, slots, strict=True)
        ],
    )


def replies(count: int) -> list[str]:
    """Replies that give a few reasons, and then a verdict."""
    pick = random.Random(SEED)
    return [f"{' '.join(pick.choices(WORDS, k=40))}.\nAnswer: {pick.choice(['true', 'false'])}" for _ in range(count)]


def split_words(texts: Iterable[str]) -> int:
    return sum(len(re.findall(r"\w+", text.casefold())) for text in texts)


@feature("`score`, replies", 1000, "Parsing JSON, splitting words")
def score_replies(count: int) -> Job:
    rows = [json.loads(line) for line in (exported(64, task_id=CAPTIONS) / "test.jsonl").read_text().splitlines()]
    references, answers = Path(f"{next(NEW_NAMES)}.jsonl"), Path(f"{next(NEW_NAMES)}.jsonl")
    renamed = (
        rows[row % 64] | {"id": f"q{row}", "pair_id": f"p{row // 2}", "image": f"{row}.jpg"} for row in range(count)
    )
    references.write_text("\n".join(map(json.dumps, renamed)))
    answers.write_text(
        "\n".join(json.dumps({"id": f"q{row}", "reply": text}) for row, text in enumerate(replies(count)))
    )
    return Job(
        lambda _: metrics.score(references, answers),
        lambda: (
            list(map(json.loads, references.read_text().splitlines())),
            split_words(json.loads(line)["reply"] for line in answers.read_text().splitlines()),
        ),
        f"score {references} {answers}",
    )


@feature("`reward`", 1000, "Splitting words")
def reward(count: int) -> Job:
    texts = replies(count)
    return Job(lambda _: metrics.reward(texts, ["true"] * count), lambda: split_words(texts))


@feature("`reward`, on free prose", 1000, "Splitting words")
def reward_prose(count: int) -> Job:
    texts = [text.replace("\nAnswer:", " So the statement is") for text in replies(count)]
    return Job(lambda _: metrics.reward(texts, ["true"] * count), lambda: split_words(texts))


class Agreeable(http.server.BaseHTTPRequestHandler):
    """An OpenAI-compatible server that answers "true" at once."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"message": {"role": "assistant", "content": "true"}, "finish_reason": "stop"}
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


@feature("`ask`, a server that answers at once", 64, "Reading, posting")
def ask(count: int) -> Job:
    folder, server = exported(count, task_id=CAPTIONS), http.server.ThreadingHTTPServer(("127.0.0.1", 0), Agreeable)
    server.socket.listen(128)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"

    def bare() -> None:
        for path in files(folder, "images/*"):
            with contextlib.closing(http.client.HTTPConnection(*server.server_address)) as connection:
                connection.request("POST", "/v1", json.dumps(base64.b64encode(path.read_bytes()).decode()))
                json.load(connection.getresponse())

    return Job(
        lambda out: svibjax.ask(folder, model="any", endpoint=url, out=f"{out}.jsonl"),
        bare,
        f"ask {folder} --model any --endpoint {url} --out {{out}}.jsonl",
    )


@feature("`write_lmms_task`", 64, "Reading each row and image, writing")
def lmms_task(count: int) -> Job:
    folder = exported(count, task_id=CAPTIONS)

    def bare() -> None:
        rows = [json.loads(path.read_bytes()) for path in files(folder, ".svibjax/0*.json")]
        Path(next(NEW_NAMES)).write_bytes(
            b"".join([json.dumps(rows).encode(), *map(Path.read_bytes, files(folder, "images/*"))])
        )

    return Job(lambda out: svibjax.write_lmms_task(folder, out), bare, f"lmms-task {folder} --out {{out}}")


@feature("`audit`, four splits", 512, "Sampling, rendering 64 of each")
def audit(count: int) -> Job:
    return Job(
        lambda _: metrics.audit(task(), count=count),
        lambda: (
            drain(task().sample(np.arange(256)) for _ in range(4 * count // 256)),
            drain(task().epoch(BATCH, episodes=4 * 64)),
        ),
        f"audit {SPRITES} {FLAGS} --count {count}",
    )


def take_steps(steps: int) -> None:
    config, loader = configure_run(MODEL, SPRITES, preset="tiny", steps=steps)
    network = config.network(None)
    taken = steps_from(config, network, loader, {"weights": network.initial}, 0)
    drain(step.loss for step in itertools.islice(taken, steps))


@feature(f"`train`, a tiny {MODEL}", 100, "Tracing and taking the steps")
def train(steps: int) -> Job:
    return Job(
        lambda out: baselines.train(MODEL, SPRITES, out=out, preset="tiny", steps=steps),
        lambda: take_steps(steps),
        f"train {MODEL} --task {SPRITES} --preset tiny --steps {steps} --out {{out}}",
    )


@functools.cache
def trained() -> str:
    baselines.train(MODEL, SPRITES, out=(out := next(NEW_NAMES)), preset="tiny", steps=100)
    return out


def predict_and_draw(count: int) -> None:
    network = configure_run(MODEL, SPRITES, preset="tiny")[0].network(None)
    predict = jax.jit(network.predict)
    drain(predict(network.initial, {"source": batch.source}) for batch in task(side=16).epoch(8, episodes=2 * count))
    draw_and_compare(2 * count * CANDIDATES, 16)


@feature("`evaluate`, two splits", 16, f"Predicting, rendering and comparing {CANDIDATES} candidates")
def evaluate(count: int) -> Job:
    return Job(
        lambda _: baselines.evaluate(trained(), count=count),
        lambda: predict_and_draw(count),
        f"evaluate {trained()} --count {count}",
    )


def plot() -> None:
    figure = Figure()
    figure.subplots().plot([0, 1])
    figure.savefig(io.BytesIO())


@functools.cache
def suite(steps: int) -> Path:
    path = Path(f"suite-{steps}.toml")
    path.write_text(f'cells = [{{ tasks = ["{SPRITES}"], count = 16, train = {{ steps = {steps} }} }}]')
    return path


@feature("`benchmark`, one cell", 100, "That of `train` and `evaluate`, a plot")
def benchmark(steps: int) -> Job:
    return Job(
        lambda out: svibjax.benchmark(suite(steps), model=MODEL, preset="tiny", out=out),
        lambda: (take_steps(steps), predict_and_draw(16), plot()),
        f"benchmark {suite(steps)} --model {MODEL} --preset tiny --out {{out}}",
    )


@feature("`VectorEnv.step`, 16 tables", 20, "`step` and `observe`")
def vector_env(steps: int) -> Job:
    made, actions = task(TABLES, 64), np.random.default_rng(SEED).uniform(-1, 1, (steps, 16, 2)).astype(np.float32)
    tables, start = svibjax.envs.VectorEnv(made, 16), made.reset(np.arange(16))
    tables.reset(seed=SEED)
    return Job(
        lambda _: [tables.step(action)[1] for action in actions],
        lambda: drain(map(made.observe, itertools.accumulate(actions, made.step, initial=start))),
    )


@feature("`score_dynamics`", 16, "Simulating, rendering, squared errors and SSIM's means of four predictors")
def score_dynamics(count: int) -> Job:
    made = svibjax.make(TABLES, split="test", seed=SEED, image_size=64, steps=19)

    def freeze(past: svibjax.Trajectories, actions: np.ndarray) -> np.ndarray:
        return past.frames[:, -1:].repeat(actions.shape[1], axis=1)

    def bare() -> None:
        for batch in made.epoch(16, episodes=count):
            frames = np.asarray(batch.frames[:, 4:], np.float32)
            for _ in range(4):  # the model, its two floors and its ceiling
                squared_errors(frames)
                drain(uniform_filter(frames, (1, 1, 7, 7, 1)) for _ in range(5))

    return Job(lambda _: metrics.score_dynamics(freeze, made, split="test", count=count, batch_size=16), bare)


@feature("`score_planning`, 8 steps", 8, "Simulating the candidates of the ceiling")
def score_planning(count: int) -> Job:
    made, search = task(TABLES), {"horizon": 24, "candidates": 64, "iterations": 3, "batch_size": 4}
    starts, plans = made.reset(np.arange(4).repeat(64)), np.random.default_rng(SEED).uniform(-1, 1, (256, 24, 2))

    def stand_still(past: svibjax.Trajectories, actions: np.ndarray) -> np.ndarray:
        return past.positions[:, -1:].repeat(actions.shape[1], axis=1)

    return Job(
        lambda _: metrics.score_planning(
            stand_still, made, split="test", count=count, steps=8, oracle=True, pixels=False, **search
        ),
        lambda: drain(made.rollout(starts, plans) for _ in range(count // 4 * 2 * 3)),  # two plans of three rounds
    )


@feature("`score_relations`", 64, "Rendering")
def score_relations(count: int) -> Job:
    made = task(RELATIONS)
    return Job(
        lambda _: metrics.score_relations(
            lambda batch: np.eye(30)[batch.subject % 30], made, count=count, batch_size=BATCH
        ),
        lambda: drain(made.epoch(BATCH, episodes=count)),
    )


@feature("`read_stupd`", 64, "Parsing CSV, and the lists in its cells")
def read_stupd(count: int) -> Job:
    folder = exported(count, task_id=RELATIONS)
    return Job(
        lambda _: svibjax.read_stupd(folder),
        lambda: [
            ast.literal_eval(cell)
            for path in files(folder, "**/*.csv")
            for row in csv.reader(path.read_text().splitlines())
            for cell in row
            if cell.startswith("[")
        ],
    )


@feature("`read_vsr`", 64, "Parsing JSON")
def read_vsr(count: int) -> Job:
    path = exported(count, task_id=CAPTIONS) / "test.jsonl"
    return Job(lambda _: svibjax.read_vsr(path), lambda: list(map(json.loads, path.read_text().splitlines())))


@feature("`load_mesh`, an OBJ file", 10_000, "Reading with trimesh, finding neighbouring faces")
def load_mesh(faces: int) -> Job:
    path = f"{next(NEW_NAMES)}.obj"
    trimesh.creation.torus(1, 0.4, major_sections=faces // 100, minor_sections=50).export(path)
    return Job(lambda _: renderers.load_mesh(path), lambda: trimesh.load_mesh(path).face_adjacency)


@feature("`compare`, one cell", 2, "Parsing JSON, a plot in two formats")
def compare(seeds: int) -> Job:
    folders = [benchmarked(seed) for seed in range(seeds)]
    return Job(
        lambda out: svibjax.compare(folders, out=out),
        lambda: ([json.loads(path.read_bytes()) for each in folders for path in files(each, "*.json")], plot(), plot()),
        f"compare {' '.join(map(str, folders))} --out {{out}}",
    )


@functools.cache
def benchmarked(seed: int) -> Path:
    svibjax.benchmark(suite(2), model=MODEL, preset="tiny", seeds=[seed], out=(out := next(NEW_NAMES)))
    return Path(out)


def processor_seconds() -> float:
    """The processor time of this process and of its finished commands, over all threads."""
    return time.process_time() + sum(os.times()[2:4])


def main(only: str = "", commands: bool = True, clock: Literal["processor", "wall"] = "processor") -> None:
    """Print a Markdown table.

    Args:
        only: A regular expression. Only the features whose names contain it are timed.
        commands: Whether to time the commands too, which takes most of the time.
        clock: Processor time is summed over the cores, and other programs disturb it little. It leaves out waiting.
    """
    use_all_cores()
    use_compile_cache()
    now = processor_seconds if clock == "processor" else time.perf_counter

    def seconds(function: Callable[..., object], *arguments: object) -> float:
        started = now()
        function(*arguments)
        return now() - started

    def python(*words: str) -> None:
        subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)

    start_up = seconds(python, "-c", "import jax; jax.devices()")
    print(f"Seed {SEED}. Python and JAX start in {start_up:.2f} s.\n")
    print("| Feature | Bare work | Size | Its time | Python | Gap | Command | Gap |\n|---|---|" + "--:|" * 6)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, usual, needs, make_job in (each for each in FEATURES if re.search(only, each[0])):
            for size in (usual, 10 * usual):
                job = make_job(size)
                if size == usual:  # compile
                    job.call(next(NEW_NAMES))
                    job.bare()
                called, bare = seconds(job.call, next(NEW_NAMES)), seconds(job.bare)
                cells = [*((name, needs) if size == usual else ("", "")), f"{size:,}", f"{bare:.3f}", f"{called:.3f}"]
                cells += [f"{called / bare:.1f}", "", ""]
                if commands and job.command:
                    taken = seconds(python, "-m", "svibjax", *job.command.format(out=next(NEW_NAMES)).split())
                    cells[-2:] = f"{taken:.1f}", f"{taken / (start_up + bare):.1f}"
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
