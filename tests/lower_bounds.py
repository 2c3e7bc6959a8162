"""Use each dependency once, as svibjax does. `test_ecosystem.py` runs this where the lower bounds are installed.

The arguments are the URL of a server for `ask`, and the URLs of empty buckets.
"""

import contextlib
import shutil
import sys
import traceback
from pathlib import Path

import openpyxl

import svibjax
from svibjax import metrics
from svibjax.cli.main import run

TASK, FIXTURES = "svib/dsprites/S-A", Path(__file__).parent / "fixtures"
endpoint, *buckets = sys.argv[1:]
failures = []


@contextlib.contextmanager
def trying():
    """Go on after a failure, so that one run shows every bound that is too low."""
    try:
        yield
    except (Exception, SystemExit):
        failures.append(traceback.format_exc(-4))


def command(line):
    with trying():
        assert run(line.split()) == 0, line


task = svibjax.make(TASK, image_size=32)
for place in ["", *buckets]:
    for layout in ("native", "parquet", "arrayrecord"):
        with trying():
            svibjax.export(task, f"{place}{layout}", format=layout, count=4)
            assert svibjax.verify(f"{place}{layout}") and svibjax.load(f"{place}{layout}")[3].source.any()
command("list")
command(f"preview {TASK} --image-size 32 --out sheet.png")
command("score native native --prediction-field target")
Path("suite.toml").write_text(f'cells = [{{ tasks = ["{TASK}"], count = 8, train = {{ steps = 2 }} }}]')
command("benchmark suite.toml --model oracle --preset tiny --out results")
with trying():
    shutil.copytree(FIXTURES / "run-1", "run")
    assert svibjax.baselines.evaluate("run", count=4).steps == 10
command(f"ask {FIXTURES}/captions-2 --model any --endpoint {endpoint} --out replies.jsonl")
with trying():
    book = openpyxl.Workbook()
    for row in [("id", "reply"), *((f"test-{index:08d}", "true") for index in range(4))]:
        book.active.append(row)
    book.save("replies.xlsx")
    assert metrics.score(FIXTURES / "captions-2", "replies.xlsx", plot="scores.png").overall.correct == 2
with trying():
    assert metrics.audit(svibjax.make("stupd/temporal"), count=32, pictures=0).checks
with trying():
    Path("corner.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    svibjax.renderers.load_mesh("corner.obj")
with trying():
    import av

    from svibjax.files.videos import read_frames

    with av.open("clip.mp4", "w") as video:
        stream = video.add_stream("mpeg4", width=32, height=32)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(task[0].source, format="rgb24")) + stream.encode())
    assert dict(read_frames(Path("clip.mp4"), {0}))[0].shape == (32, 32, 3)
with trying():
    tables = svibjax.envs.VectorEnv("dynamics/dsprites/S-A", 2, observation="state")
    tables.reset(seed=0)
    assert len(tables.step(tables.action_space.sample())[1]) == 2
sys.exit("\n".join(failures) or 0)
