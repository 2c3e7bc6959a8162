"""Find the contacts between one body's probes and another body's parts. Each lane holds one probe.

The search is in the frame of the *target*, which is the body whose parts are tested, and at that body's scale.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import PyTree

from svibjax.kernels import ops
from svibjax.kernels.control import listed, repeat_while, sweep, sweep_by_case
from svibjax.kernels.ir import WorkList
from svibjax.kernels.tables import Rows, Total
from svibjax.kernels.values import Scalar, Value, current_scope, lane_number
from svibjax.physics.rigid.bodies import Clock, Motion, Placed, reach, row_of
from svibjax.physics.rigid.distances import Form, has_probes_all_over, surface
from svibjax.physics.rigid.probes import Probes
from svibjax.physics.rigid.shapes import PART_BITS, PROBE_BITS, Geometry
from svibjax.renderers.geometry.vectors import TINY, Matrix, Vec, choose, clamp, larger, mix, positive, smaller

_ZERO = Vec(0.0, 0.0, 0.0)
CONTACTS = 4  # the most that are kept of one body's probes against another body
_BISECTIONS = 5
_FLAT_SEGMENT, _FLAT_ARC = 0.05, 0.35  # the sine of the tilt up to which a probe lies flat on a surface
_LEAST_BLEND = 0.4  # the length of the mean of two unit normals that are 133° apart
_SHALLOW = 0.003  # a candidate that the step leaves this far open counts a quarter when the contacts are chosen


class Contact(NamedTuple):
    """A point of a probe, the unit normal that leads from the target to it, and their distance along that normal."""

    point: Vec
    normal: Vec
    gap: Scalar


class Limits(NamedTuple):
    """What the code is compiled for: the most `clusters` and `parts` of any shape, and the parts' `cases`."""

    clusters: int
    parts: int
    cases: list[int]


class _Tangent(NamedTuple):
    """A part's tangent plane that faces the point `t` of a probe. A point p is `offset` + normal · p above it."""

    t: Scalar
    normal: Vec
    offset: Scalar
    distance: Scalar
    slope: Scalar  # how quickly the probe leaves the plane as t grows


def _mapped(probe: Probes, matrix: Matrix, shift: Vec, scale: Scalar) -> Probes:
    center, out, along = map(matrix.apply, probe[:3])  # type: ignore[arg-type]
    return Probes(center + shift, out, along, probe.bend, probe.radius * scale)  # type: ignore[arg-type]


def _is_capsule(probe: PyTree) -> Scalar:
    """Whether a probe is a straight segment that is not slender, such as the side of a cylinder."""
    square = probe.along.dot(probe.along)
    return (square > 0) & (probe.bend == 0) & (100 * probe.radius**2 > square)


def _nearest(
    probe: PyTree, distance_to: Callable[[Vec], tuple[Scalar, Vec]], rounding: Scalar, within: Scalar
) -> tuple[Contact, Scalar]:
    """Find where a probe is nearest to a part, by bisection. Also returns whether that place is a contact.

    An end of a probe is no contact unless the probe lies flat there, because the next probe then comes nearer. The
    normal is the blend of the last two tangent planes that is perpendicular to the probe, which is exact where an edge
    crosses an edge. A probe that proves to be farther away than `within` has no contact.
    """

    def point_at(t: Scalar) -> Vec:
        return probe.center + (probe.out + probe.along * t) * ops.rsqrt(1 + probe.bend * (t * t))

    def tangent_at(t: Scalar) -> _Tangent:
        distance, normal = distance_to(point := point_at(t))
        return _Tangent(
            t, normal, distance - normal.dot(point), distance, normal.dot(probe.along - probe.out * (probe.bend * t))
        )

    def brackets(ends: tuple[_Tangent, _Tangent]) -> Scalar:
        """Whether the probe is nearest between two tangents, and may come within reach there."""
        least = 0.5 * (ends[0].distance + ends[1].distance - (ends[1].t - ends[0].t) * pace)
        return (ends[0].slope < 0) & (ends[1].slope > 0) & (least < within + probe.radius)

    def narrow(turn: Value, ends: tuple[_Tangent, _Tangent]) -> tuple[_Tangent, _Tangent]:
        """The first two turns measure the ends."""
        new = tangent_at(ops.where(turn < 2, 2.0 * turn - 1, 0.5 * (ends[0].t + ends[1].t)))
        is_inner = (turn > 1) & brackets(ends)
        is_low, is_high = (turn == 0) | (is_inner & (new.slope < 0)), (turn == 1) | (is_inner & (new.slope > 0))
        return choose(is_low, new, ends[0]), choose(is_high, new, ends[1])

    pace = ops.sqrt(probe.along.dot(probe.along))  # the most that the probe moves as t grows by 1
    blank, is_curve = _Tangent(0.0, _ZERO, 0.0, 0.0, 0.0), pace > 0
    low, high = ends = repeat_while(
        2 + _BISECTIONS,
        lambda turn, ends: (turn == 0) | ((turn == 1) & is_curve) | brackets(ends),
        narrow,
        (blank, blank),
    )
    share = ops.where(brackets(ends), low.slope / (low.slope - high.slope - TINY), ops.to_float(low.slope < 0))
    t, blend, offset, _, slope = (mix(*pair, share) for pair in zip(low, high, strict=True))
    point, length = point_at(t), blend.length()
    normal = choose(length > 0.05, blend * (1 / length), low.normal)
    above_core = offset + blend.dot(point) + rounding
    gap = above_core / larger(length, 0.05) - rounding - probe.radius
    # A probe that pierces a thin part lies between opposite faces. Their blend tells neither the way out nor the depth.
    is_nearest = brackets(ends) & ((above_core > 0) | (length > _LEAST_BLEND))
    flat = ops.where(probe.bend > 0, _FLAT_ARC**2, _FLAT_SEGMENT**2)
    is_flat = (slope**2 <= flat * probe.along.dot(probe.along)) & (
        normal.dot(probe.out) ** 2 <= flat * probe.out.dot(probe.out)
    )
    # The capsule that traces a cylinder's side bulges beyond its caps. What is deep in the bulge is resting on a cap.
    is_flat &= ~(_is_capsule(probe) & (gap < -0.01 * probe.radius))
    is_contact = (is_nearest | (is_flat & ~brackets(ends))) & (normal.dot(normal) > 0.5)
    return Contact(point - normal * probe.radius, normal, gap), is_contact


def _tagged(score: Scalar, number: Scalar, bits: int) -> Scalar:
    """A positive score with `number` in its lowest bits, so that the greatest score names its owner. Others give 0."""
    return ops.where(score > 1e-30, ops.bitcast(ops.bitcast(score) & -(2**bits) | number), 0.0)


def _is_within(offset: Vec, distance: Scalar) -> Scalar:
    return offset.dot(offset) < distance * distance


class _Pair(NamedTuple):
    """Two bodies in the target's frame and lengths. `travel` is how the probes move there in one step."""

    geometry: Geometry
    limits: Limits
    target: Placed
    travel: Motion
    margin: Scalar
    reach: Scalar

    def left(self, contact: Contact) -> Scalar:
        """The least gap of a contact during the step, if the bodies keep their motions."""
        return contact.gap + smaller(self.travel.at(contact.point).dot(contact.normal), 0.0)

    def closest(self, probe: Probes, center: Vec, radius: Scalar) -> tuple[Scalar, Contact]:
        """Each probe's closest contact with any part, and by how much it comes within the margin, or else 0.

        The probes lie within `radius` of `center`.
        """

        def form_of(number: Value) -> Form:
            return row_of(self.geometry.forms, self.target.outline.first_part + number)

        def can_reach(form: Form, center: Vec, radius: Scalar) -> Scalar:
            """Whether a ball can come within the margin of a part's box."""
            beyond = form.axes.transposed.apply(center - form.center).map(abs) - form.box
            return _is_within(beyond.map(positive), radius + self.reach)

        def is_near(number: Value) -> Scalar:
            return (number < self.target.outline.parts) & can_reach(form_of(number), center, radius)

        def case_if_near(number: Value) -> Scalar:
            form = form_of(number)
            return ops.where(ops.any_lane(can_reach(form, middle, extent)), form.case, -1)

        middle, extent = probe.center + probe.out, ops.sqrt(probe.along.dot(probe.along)) + probe.radius
        parts = listed(self.limits.parts, is_near)
        scores, found, best = Rows(parts, start=0), Rows(parts), Total("max")
        for number, case in sweep_by_case(parts, case_if_near, self.limits.cases):
            form = form_of(number)
            own = _mapped(probe._replace(center=probe.center - form.center), form.axes.transposed, _ZERO, 1.0)
            local, is_contact = _nearest(
                own,
                lambda point, form=form, case=case: surface(form, case, self.geometry.grids, point, probe.radius),  # type: ignore[misc,arg-type]
                form.rounding * smaller(form.stretch.y, smaller(form.stretch.z, 1.0)),
                self.reach,
            )
            if has_probes_all_over(case):  # its normal is not accurate enough to tell a cylinder's side from its cap
                is_contact &= ~(_is_capsule(probe) & (local.gap < -0.01 * probe.radius))
            contact = Contact(form.axes.apply(local.point) + form.center, form.axes.apply(local.normal), local.gap)
            score = _tagged(ops.where(is_contact, self.margin - self.left(contact), 0.0), number, PART_BITS)
            scores[number], found[number] = score, contact
            best.include(score)

        def is_best(number: Value) -> Scalar:
            return (scores[number] == best.value) & (best.value > 0)

        chosen = Total()
        for number in sweep(parts, only=lambda number: ops.any_lane(is_best(number))):
            chosen.include(choose(is_best(number), found[number], Contact(_ZERO, _ZERO, 0.0)))
        return best.value, chosen.value


def _spread_out(pair: _Pair, clusters: WorkList, candidates: Rows, apart: Scalar) -> list[tuple[Scalar, Contact]]:
    """Choose the deepest candidate, and then those that are far from the chosen ones and close almost as much.

    Returns:
        For each of `CONTACTS` choices, whether there was a candidate left that is at least `apart` from the others, and
        that candidate.
    """
    lanes, chosen = current_scope().lanes, list[tuple[Scalar, Contact]]()
    sinking: Scalar = 0.0  # how deep the first choice would sink in this step
    for _ in range(CONTACTS):
        best = Total("max")
        for number in sweep(clusters, only=lambda _: chosen[-1][0] if chosen else True):
            score, contact = candidates[number]
            if chosen:
                opening = positive(pair.margin + sinking - score) / (_SHALLOW / pair.target.body.scale + sinking / 4)
                score = ops.where(score > 0, 1 / (1 + opening) ** 2, 0.0)
            for _, earlier in chosen:
                square = (contact.point - earlier.point).dot(contact.point - earlier.point)
                score = ops.where(square > apart * apart, score * square, 0.0)
            best.include(_tagged(score, number * lanes + lane_number(), PROBE_BITS))
        score = ops.largest_lane(best.value)
        sinking = sinking if chosen else positive(score - pair.margin)
        number, lane = divmod(ops.bitcast(score) & 2**PROBE_BITS - 1, lanes)
        chosen.append(
            (score > 0, jax.tree.map(lambda leaf, lane=lane: ops.from_lane(leaf, lane), candidates[number][1]))
        )
    return chosen


def find_contacts(
    clock: Clock, geometry: Geometry, limits: Limits, own: Placed, target: Placed, is_floor: Scalar
) -> tuple[Scalar, list[Contact]]:
    """Find the contacts of the probes of `own` with `target` that come within the margin in this step.

    Returns:
        Their number, and `CONTACTS` contacts in the world, of which that many count. The first is the deepest.
    """
    unit, to_target = 1 / target.body.scale, target.axes.transposed
    origin, scale = target.progress.position, own.body.scale * unit
    matrix = Matrix(*(row * scale for row in to_target.after(own.axes)))
    shift = to_target.apply(own.progress.position - origin) * unit
    velocity = own.motion.at(origin - own.center) - target.motion.at(origin - target.center)
    spin = own.motion.spin - target.motion.spin
    travel = Motion(to_target.apply(velocity) * (unit * clock.duration), to_target.apply(spin) * clock.duration)
    margin, within = clock.margins.of(is_floor), reach(clock, own, target, is_floor)
    pair = _Pair(geometry, limits, target, travel, margin * unit, within * unit)

    def ball_of(number: Value) -> tuple[Vec, Scalar]:
        cluster = row_of(geometry.clusters, own.outline.first_cluster + number)
        return matrix.apply(cluster.center) + shift, cluster.radius * scale

    def is_near(number: Value) -> Scalar:
        center, radius = ball_of(number)
        beyond = center - center.map(clamp, target.outline.low, target.outline.high)
        count = ops.where(is_floor, own.outline.hull_clusters, own.outline.clusters)
        return (number < count) & _is_within(beyond, radius + pair.reach)

    clusters = listed(limits.clusters, is_near)
    candidates = Rows(clusters)
    for number in sweep(clusters):
        probe = row_of(geometry.probes, (own.outline.first_cluster + number) * current_scope().lanes + lane_number())
        candidates[number] = pair.closest(_mapped(probe, matrix, shift, scale), *ball_of(number))
    chosen = _spread_out(pair, clusters, candidates, 0.02 * own.radius * unit)
    size = target.body.scale
    return sum(ops.to_int(is_found) for is_found, _ in chosen), [
        Contact(target.axes.apply(each.point) * size + origin, target.axes.apply(each.normal), each.gap * size)
        for _, each in chosen
    ]
