"""Decide which candidates are kept, and deal their items into slots."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.ir import Table
from svibjax.kernels.programs import Builder
from svibjax.kernels.tables import Columns, read, write
from svibjax.kernels.values import FLOAT, Scalar, lane_number
from svibjax.objects.groups import groups
from svibjax.renderers.geometry.vectors import Vec, total
from svibjax.tasks.catalogue_scenes.furnishing.candidates import COUNT, objection, obscures, propose, view_of
from svibjax.tasks.catalogue_scenes.furnishing.spans import Span
from svibjax.tasks.catalogue_scenes.furnishing.stage import Plan, Stage, look_up, pair_in

Column = Callable[[Scalar], Scalar]
"""Reads one row of what an earlier kernel computed."""

# Each round drops the candidates that an earlier survivor of the last round objects to. So a candidate may come back
# once its objector is dropped. After an odd number of rounds, no two survivors clash.
_ROUNDS = 3


class Piece(NamedTuple):
    """One piece of furniture in the place's frame: its variant, or −1 if there is none, its centre and its yaw."""

    variant: Scalar
    position: Vec
    yaw: Scalar


def _summed(builder: Builder, name: str, shape: tuple[int, int], term: Callable[[Scalar, Scalar], Scalar]) -> Column:
    """Add a kernel that sums `term(row, column)` over the columns of each row of `shape`."""
    batches = -(-shape[0] // builder.lanes)
    sums = Table((batches * builder.lanes,), FLOAT, 0)
    for step in builder.kernel(name, batches * shape[1]):
        column, batch = divmod(step, batches)
        rows = batch * builder.lanes + lane_number()
        write(sums, rows, [ops.to_float(term(rows, column))], "add")
    return lambda row: read(sums, row)


def _kept(builder: Builder, stage: Stage, plan: Plan, candidates: Columns) -> Columns:
    """Add the kernels that test the candidates, and return whether each is kept."""
    cameras, watched = stage.watch.shape[:2]

    def viewed(row: Scalar, camera: Scalar) -> Scalar:
        is_seen, is_too_close = view_of(candidates[row].span, stage.eye(camera), plan)
        return ops.where(is_too_close, -cameras, ops.to_int(is_seen))

    def intrudes(row: Scalar, box: Scalar) -> Scalar:
        return candidates[row].span.overlaps(Span(*pair_in(stage.keep, box)).spaced)

    def hides(row: Scalar, box: Scalar) -> Scalar:
        eye = stage.eye(divmod(box, watched)[0]).position
        return obscures(candidates[row], Span(*pair_in(stage.watch, box)), eye, plan)

    views = _summed(builder, "views", (COUNT, cameras), viewed)
    intrusions = _summed(builder, "intrusions", (COUNT, stage.keep.shape[0]), intrudes)
    hidden = _summed(builder, "sight_lines", (COUNT, cameras * watched), hides)
    kept = suits = builder.tabulate(
        "suits", COUNT, lambda row: candidates[row].fits & (views(row) > 0) & (intrusions(row) + hidden(row) == 0)
    )

    def next_round(survivors: Columns) -> Columns:
        def against(row: Scalar, other: Scalar) -> Scalar:
            return objection(stage, candidates[row], candidates[other]) * (survivors[other] & (other < row))

        objections = _summed(builder, "objections", (COUNT, COUNT), against)
        return builder.tabulate("survivors", COUNT, lambda row: suits[row] & (objections(row) < 0.99))

    for _ in range(_ROUNDS):
        kept = next_round(kept)
    return kept


def choose_pieces(builder: Builder, stage: Stage, plan: Plan, slots: int) -> Callable[[Scalar], Piece]:
    """Add the kernels that choose the furniture, and return the shader that gives the piece in a slot.

    A piece never comes before the one that it rests on, so the later slots can be left out.
    """
    candidates = builder.tabulate("candidates", COUNT, lambda number: propose(stage, plan, number))
    kept, library = _kept(builder, stage, plan, candidates), groups()
    ends = _summed(
        builder,
        "ends",
        (COUNT, COUNT),
        lambda row, other: candidates[other].item_count * (kept[other] & (other <= row)),
    )
    owners = _summed(builder, "owners", (slots, COUNT), lambda slot, other: ends(other) <= slot)

    def piece_in(slot: Scalar) -> Piece:
        owner, width = ops.to_int(owners(slot)), library.variants.shape[1]
        own = candidates[owner]
        rank = slot - ops.to_int(ends(owner) - own.item_count)
        counts = np.cumsum(np.unpackbits(np.arange(2**width, dtype=np.uint8)[:, None], 1, width, "little"), axis=1)
        item = own.layout * width + total(ops.to_int(count <= rank) for count in look_up(counts, own.items))
        x, y, z, yaw = look_up(library.poses.reshape(-1, 4), item)
        position = own.origin + own.facing * x + Vec(-own.facing.y, own.facing.x, 0.0) * y + Vec(0.0, 0.0, z)
        quarters = own.facing.y + 2 * (own.facing.x < 0)
        variant = ops.where(owner < COUNT, look_up(library.variants.ravel(), item)[0], -1)
        return Piece(variant, position, yaw + quarters * (math.pi / 2))

    return piece_in
