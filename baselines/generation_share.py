"""How much of a `paper` I2I-ViT step goes into making its episodes."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import tyro

from svibjax.baselines.arguments import configure_run
from svibjax.baselines.optimizer import first_state, stages_of
from svibjax.baselines.stepping import compile_step
from svibjax.core.keys import root_key


def seconds_of(call: Callable[[], Any], repeats: int) -> float:
    jax.block_until_ready(call())
    started = time.perf_counter()
    for _ in range(repeats):
        jax.block_until_ready(call())
    return (time.perf_counter() - started) / repeats


def report(task: str, batch_size: int, repeats: int) -> None:
    config, loader = configure_run("i2i-vit", task, preset="paper", batch_size=batch_size)
    network, loaded = config.network(), loader.load(np.arange(batch_size))
    step, generate = compile_step(config, network, loader, stages_of(config.recipe)[0]), jax.jit(loader.inputs)
    state = first_state(network, network.initial)
    whole = seconds_of(lambda: step(state, np.int32(0), loaded, (root_key("training", 0), loader.shared)), repeats)
    part = seconds_of(lambda: generate(loaded), 10 * repeats)
    print(f"{task}: {1000 * part:.1f} ms of {1000 * whole:,.0f} ms, or {part / whole:.2%}, at batch {batch_size}")


def main(batch_size: int = 40, repeats: int = 1) -> None:
    """Attention takes much memory, so a small machine needs a smaller batch."""
    for task in ("svib/dsprites/S-A", "svib/clevr/S-A"):
        report(task, batch_size, repeats)


if __name__ == "__main__":
    tyro.cli(main)
