"""Requests past a limit are refused at once, in a process with a cap on its memory and its processor time."""

import sys

import pytest
from helpers import run_python

from svibjax.core import memory

# Each call, and a part of its error. Carried out, any of them would break a cap.
REFUSED = {
    "task.batch(range(10**9))": "take them in batches",
    "task.sample(range(10**30))": "take them in batches",
    "big.batch(np.arange(128))": "lower batch_size or image_size",  # 17 GB, which the machine may well have
    "next(task.stream(10**9))": "batch_size is",
    "task.stream(8, episodes=10**12)": "episodes is",
    "task.render(task.sample(np.arange(128)), image_size=10**6)": "image_size is",
    "svibjax.make('stupd/dynamic', frames=range(10**9))": "A frame is",
    "svibjax.make('motion/qa', frames=itertools.repeat(0))": "list fewer",
    "svibjax.make('dynamics/dsprites/S-A', objects=range(1, 10**9))": "objects is",
    "svibjax.make('dynamics/dsprites/S-A', steps=10**9)": "steps is",
    "svibjax.make('svib/dsprites/S-A', steps=10**9)": "steps is",
    "svibjax.preview(big, count=1000)": "count is",
    "svibjax.export(task, 'new', count=10**12)": "count is",
    "svibjax.export(task, 'new', shard=(0, 10**12))": "number of shards is",
    "svibjax.bench(task, seconds=1e300)": "seconds is",
    "svibjax.bench(big, batch_size=128)": "lower batch_size or image_size",
    "metrics.audit(svibjax.make('vsr/random'), count=10**12)": "count is",
    "metrics.score_imagination(None, big, batch_size=128)": "lower batch_size or image_size",
    "metrics.score_imagination(None, task, count=10**12)": "count is",
    "next(metrics.episode_batches('small', svibjax.make(task.id), 2**17))": "lower batch_size",
    "svibjax.baselines.train('oracle', task, out='new', steps=10**12)": "steps is",
    "svibjax.baselines.train('oracle', task, out='new', batch_size=10**9)": "batch_size is",
    "svibjax.benchmark('smoke', model='oracle', out='new', seeds=range(10**9))": "list fewer",
    "svibjax.estimate_benchmark('smoke', model='oracle', seeds=itertools.count())": "list fewer",
}
REFUSED_COMMANDS = [
    "generate svib/dsprites/S-A --out new --count 1000000000000",
    "generate svib/dsprites/S-A --out new --image-size 100000",
    "bench svib/dsprites/S-A --image-size 4096 --batch-size 128",
    "bench svib/dsprites/S-A --seconds 1e300",
    "audit vsr/random --count 1000000000000",
    "benchmark smoke --model oracle --out new --seeds 1000000000",
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_requests_past_a_limit_are_refused_within_6_gb_and_a_minute(tmp_path):
    script = f"""
        import itertools, os, resource
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # each thread takes address space
        resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        import numpy as np, pytest, svibjax
        from svibjax import metrics
        from svibjax.cli.main import run
        os.chdir({str(tmp_path)!r})
        task, big = (svibjax.make("svib/dsprites/S-A", image_size=side) for side in (32, 4096))
        svibjax.export(task, "small", count=2)
        for call, message in {REFUSED!r}.items():
            with pytest.raises(svibjax.SvibjaxError, match=message):
                eval(call)
                raise AssertionError(call)
        assert [run(line.split()) for line in {REFUSED_COMMANDS!r}] == [2] * {len(REFUSED_COMMANDS)}
        assert os.listdir() == ["small"]

        # Within the limits, the work depends on the examples that are there, and not on those that are to come.
        assert svibjax.export(task, "vast", count=10**8, shard=(5, 10**8)).remaining == 10**8 - 1
        assert [fault.path for fault in svibjax.verify("vast").faults[:2]] == [
            "examples 0 to 4", "examples 6 to 99,999,999"
        ]
    """
    run_python(script)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no control groups")
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "5000"}),
        ("0::/", {"memory.max": "5000"}),
        ("4:cpu,cpuacct:/job\n3:memory:/job", {"memory/job/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_limit_of_a_container_or_a_job_counts(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.host_memory() == 5000
