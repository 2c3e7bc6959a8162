"""`svibjax train` and `svibjax evaluate`."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import jax
import tyro

import svibjax
from svibjax.cli.flags import NO_CHANGES, NO_FLAGS, ChangedFlags, Place, TaskFlags
from svibjax.cli.progress import progress_bar
from svibjax.evaluation.reports.image_table import format_segmentation
from svibjax.evaluation.reports.results import format_result
from svibjax.evaluation.reports.tables import printable
from svibjax.runtime.cluster import ALONE, ClusterFlags


def evaluate(
    run: Place,
    /,
    *,
    task: str | None = None,
    data: Place | None = None,
    count: int | None = None,
    batch_size: int | None = None,
    lpips: Path | None = None,
    checkpoint: str = "last",
    json: bool = False,
    flags: ChangedFlags = NO_CHANGES,
    cluster: ClusterFlags = ALONE,
) -> None:
    """Score a trained baseline, and save the scores and pictures inside its run's folder.

    The default split is test. Without --split, an SVIB or dynamics model is also scored on test_id. With a published
    folder as --data, --split selects a part of it.

    Args:
        run: The --out folder of `svibjax train`.
        task: The task to score on. The default is the run's own task.
        data: An export or a published folder to score on, in place of newly generated examples.
        count: Score only this many examples, from the start of each split.
        batch_size: The number of examples in a batch, over all devices. The default is that of training.
        lpips: For a model that predicts images, a file of LPIPS weights. Without it, LPIPS is not computed.
        checkpoint: last, or best for the lowest validation loss.
        json: Print the result as JSON.
    """
    cluster.join()
    result = svibjax.baselines.evaluate(
        run,
        task,
        data=data,
        count=count,
        batch_size=batch_size,
        lpips=lpips,
        checkpoint=checkpoint,
        **flags.options(task),
    )
    if jax.process_index():
        return
    if json:
        print(dumps(dataclasses.asdict(result), indent=2))
    else:
        print(f"Trained for {result.steps:,} steps: {printable(str(result.trained_on))}")
        print(f"Scored on {result.data or 'generated examples'}:\n")
        tables = [format_result(result.scores), result.segmentation and format_segmentation(result.segmentation)]
        print(*filter(None, tables), f"Scores and pictures: {result.folder}", sep="\n\n")


if TYPE_CHECKING:
    from svibjax.baselines.training.logs import LogEntry


def _status(entry: "LogEntry") -> str:
    pace = f", {entry['examples_per_second']:,.0f} examples/s" if "examples_per_second" in entry else ""
    return f"Loss {entry['loss']:.4g}{pace}"


def train(
    model: Annotated[str, tyro.conf.arg(metavar="MODEL")],
    /,
    *,
    out: Place,
    task: str | None = None,
    data: Place | None = None,
    preset: str = "small",
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    episodes: int | None = None,
    init: Place | None = None,
    backbone: str | None = None,
    bfloat16: bool = False,
    save_every: int | None = None,
    json: bool = False,
    flags: TaskFlags = NO_FLAGS,
    cluster: ClusterFlags = ALONE,
) -> None:
    """Train a baseline. Repeating the command continues an unfinished run.

    Args:
        model: For SVIB: i2i-cnn, i2i-vit, ssm-vae, ssm-slot or oracle.
            For spatial relations: language, coordinate, drnet, vtranse, vip-cnn, ppr-fcn or marked-cnn.
            For temporal relations: time-only or time-image. For dynamics: interaction, keypoints or latent-dynamics.
            For captions and motion questions: caption or motion, each also with the suffix -blind or -image-only.
            For MOVi: video-slots.
        out: The run's folder, on a disk or at a gs:// or s3:// URL.
        task: A task id.
            It may be omitted if --data is an export, a published SVIB folder, SpatialSense or ImageNet-VidVRD.
        data: An export or a published folder to train on, in place of fresh examples.
        preset: tiny, small or paper. It sets the network's sizes, the image size and the defaults of the flags below.
        steps: The number of steps in the last stage. A first stage is scaled in proportion.
        batch_size: The number of examples in a batch, over all devices.
        learning_rate: The peak learning rate. A model's other learning rates are scaled in proportion.
        episodes: The size of a fixed pool of examples that is reshuffled each epoch, or 0 for always fresh examples.
        init: The folder of a run whose weights to start from.
        backbone: ImageNet weights for ResNet-18: timm/resnet18.a1_in1k, or a safetensors file.
        bfloat16: Compute in bfloat16. The weights stay float32.
        save_every: The number of steps between checkpoints, at which the validation loss is also measured.
        json: Print the summary as JSON.
    """
    options = flags.options(task)
    cluster.join(trains=True)
    with progress_bar("Compiling") as progress:
        trained = svibjax.baselines.train(
            model,
            task,
            out=out,
            data=data,
            preset=preset,
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            episodes=episodes,
            init=init,
            backbone=backbone,
            bfloat16=bfloat16,
            save_every=save_every,
            on_log=lambda entry: progress(entry["step"], entry["steps"], _status(entry)),
            rollout_steps=options.pop("steps", None),
            **options,
        )
    if jax.process_index():
        return
    if json:
        print(dumps({"out": str(out)} | trained._asdict()))
    elif trained.resumed_at == trained.steps:
        print(f"{out} has had its {trained.steps:,} steps already.")
    else:
        resumed = f", from step {trained.resumed_at:,}" * bool(trained.resumed_at)
        print(
            f"Trained {trained.parameters:,} parameters in {out} to step {trained.steps:,}{resumed}: "
            f"loss {trained.loss:.4g} after {trained.seconds:.0f} s. Matmul precision: {trained.matmul_precision}."
        )
