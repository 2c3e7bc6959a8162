"""The definitions of docs/stupd.md in plain NumPy. It imports nothing of svibjax, and never sees a label."""

import dataclasses
import functools
import itertools

import numpy as np

UP = np.array([0.0, 0.0, 1.0])
SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))
GRID = np.array(list(itertools.product(np.linspace(-0.8, 0.8, 5), repeat=3)))
TOUCH, CLEAR, SUNK = 0.05, 0.25, 0.01


def norm(vectors):
    return np.linalg.norm(vectors, axis=-1)


def angle(a, b):
    return np.degrees(np.arccos(np.clip(a @ b / (norm(a) * norm(b) + 1e-30), -1, 1)))


def level(vectors):
    return vectors * (1, 1, 0)


def box_gaps(a, b):
    """Separating-axis distances of boxes (centre, half size, rotation) that broadcast."""
    rows_a, rows_b = np.broadcast_arrays(np.swapaxes(a[2], -1, -2), np.swapaxes(b[2], -1, -2))
    crossed = np.cross(rows_a[..., :, None, :], rows_b[..., None, :, :]).reshape(*rows_a.shape[:-2], 9, 3)
    axes = np.concatenate([rows_a, rows_b, crossed], axis=-2)
    lengths = norm(axes)
    reach = (np.abs(axes @ a[2]) @ a[1][..., None] + np.abs(axes @ b[2]) @ b[1][..., None])[..., 0]
    apart = np.abs(axes @ (b[0] - a[0])[..., None])[..., 0] - reach
    return np.where(lengths > 1e-3, apart / np.maximum(lengths, 1e-3), -np.inf).max(axis=-1)


@dataclasses.dataclass
class Thing:
    """One object through T frames. `parts` and `cavity` (centre and size) are in its own frame."""

    positions: np.ndarray
    rotations: np.ndarray
    size: np.ndarray
    parts: tuple
    kind: str = "solid"
    cavity: np.ndarray = None

    def backwards(self):
        return dataclasses.replace(self, positions=self.positions[::-1], rotations=self.rotations[::-1])

    @property
    def radius(self):
        return norm(self.size) / 2

    @property
    def hull(self):
        return self.positions, self.size / 2, self.rotations

    @property
    def travel(self):
        return self.positions[-1] - self.positions[0]

    @property
    def path(self):
        return norm(np.diff(self.positions, axis=0)).sum()

    def boxes(self, t):
        centers, sizes, rotations = self.parts
        return centers @ self.rotations[t].T + self.positions[t], sizes / 2, self.rotations[t] @ rotations

    def heights(self, t):
        """The bottom and the top of each part."""
        centers, halves, rotations = self.boxes(t)
        reach = (np.abs(rotations[:, 2]) * halves).sum(axis=1)
        return centers[:, 2] - reach, centers[:, 2] + reach

    def tilt(self, t):
        """The angle between the vertical and the nearest of its axes, and that axis pointing up."""
        axis = self.rotations[t][:, np.abs(self.rotations[t][2]).argmax()]
        return angle(axis * np.sign(axis[2]), UP), axis * np.sign(axis[2])

    def local(self, points, t):
        return (points - self.positions[t]) @ self.rotations[t]


class Pair:
    """A subject and an object."""

    def __init__(self, subject, other):
        self.s, self.o = subject, other
        self.unit, self.span = min(subject.radius, other.radius), subject.radius + other.radius
        self.offsets = subject.positions - other.positions
        self._part_gaps = {}

    @functools.cached_property
    def gaps(self):
        return box_gaps(self.s.hull, self.o.hull)

    @property
    def clear(self):
        return self.gaps >= CLEAR * self.unit

    def part_gaps(self, t):
        """To each part of the object."""
        if t not in self._part_gaps:
            self._part_gaps[t] = box_gaps([field[:, None] for field in self.s.boxes(t)], self.o.boxes(t)).min(axis=0)
        return self._part_gaps[t]

    def touch(self, t):
        return not self.clear[t] and abs(self.part_gaps(t).min()) <= TOUCH * self.unit

    def level(self, t):
        (low, high), (other_low, other_high) = self.s.heights(t), self.o.heights(t)
        return max(low.min(), other_low.min()) < min(high.max(), other_high.max())

    def above(self, t):
        is_higher = self.s.heights(t)[0].min() > self.o.heights(t)[1].max()
        return self.clear[t] and is_higher and angle(self.offsets[t], UP) <= 30

    def on(self, t):
        if not self.touch(t) or self.s.tilt(t)[0] > 5:
            return False
        centers, halves, rotations = self.o.boxes(t)
        tops = self.o.heights(t)[1]
        over_tops = level(self.s.positions[t]) + tops[:, None] * UP - 1e-3 * self.unit * UP
        is_over = (np.abs(np.einsum("pi,pij->pj", over_tops - centers, rotations)) <= halves).all(axis=1)
        bears = np.abs(self.s.heights(t)[0].min() - tops) <= TOUCH * self.unit
        return (is_over & bears & (self.part_gaps(t) <= TOUCH * self.unit)).any()

    def leans(self, t):
        tilt, axis = self.s.tilt(t)
        if not (12 <= tilt <= 45 and self.touch(t) and angle(level(axis), -level(self.offsets[t])) < 90):
            return False
        is_outside = (np.abs(self.o.local(self.s.positions[t], t))[:2] > self.o.size[:2] / 2).any()
        return is_outside and abs(self.s.heights(t)[0].min() - self.o.heights(t)[0].min()) <= TOUCH * self.unit

    def within(self, t):
        points = self.s.positions[t] + (GRID * self.s.size / 2) @ self.s.rotations[t].T
        return (np.abs(self.o.local(points, t) - self.o.cavity[0]) <= self.o.cavity[1] / 2).all(axis=1).mean()

    def overlaps(self):
        return any(self.part_gaps(t).min() < -SUNK * self.unit for t in np.flatnonzero(self.gaps < 0))


@dataclasses.dataclass
class Scene:
    subjects: list
    objects: list
    camera: np.ndarray
    view: np.ndarray  # rows: right, down, forward
    focal: float

    def backwards(self):
        subjects, objects = ([thing.backwards() for thing in side] for side in (self.subjects, self.objects))
        return dataclasses.replace(self, subjects=subjects, objects=objects)

    def swapped(self):
        return dataclasses.replace(self, subjects=self.objects, objects=self.subjects)

    def image_points(self, points):
        """From 0 to 1, x right and y down."""
        seen = (points - self.camera) @ self.view.T
        return 0.5 + self.focal * seen[..., :2] / seen[..., 2:]

    def pairs(self):
        return [Pair(*two) for two in itertools.combinations(self.subjects + self.objects, 2)]

    def faults(self):
        """What no scene may do."""
        things = self.subjects + self.objects
        found = {
            "overlap": any(pair.overlaps() for pair in self.pairs()),
            "underground": any(
                thing.heights(t)[0].min() < -SUNK * thing.radius
                for thing in things
                for t in range(len(thing.positions))
            ),
            "out of frame": any((np.abs(self.image_points(thing.positions) - 0.5) > 0.5).any() for thing in things),
        }
        return {name for name, is_found in found.items() if is_found}


def _widest_sector(offsets):
    bearings = np.sort(np.degrees(np.arctan2(offsets[:, 1], offsets[:, 0])))
    return np.diff(bearings, append=bearings[0] + 360).max()


def _pair_relations(scene):
    pair = Pair(scene.subjects[0], scene.objects[0])
    is_near = pair.gaps[0] <= 2 * pair.span
    if pair.o.kind == "container":
        return {"inside": pair.within(0) >= 0.9, "outside": pair.within(0) == 0 and pair.clear[0] and is_near}
    if pair.o.kind != "solid":
        return {}
    bearing = angle(level(pair.offsets[0]), level(pair.o.positions[0] - scene.camera))
    stands = pair.clear[0] and pair.level(0)
    return {
        "above": pair.above(0),
        "below": Pair(pair.o, pair.s).above(0),
        "behind": stands and bearing <= 30,
        "in_front_of": stands and bearing >= 150,
        "beside": stands and 60 <= bearing <= 120 and is_near,
        "on": pair.on(0),
        "against_leaning": pair.leans(0),
    }


def _group_relations(scene):
    subjects, objects = (np.array([thing.positions[0] for thing in side]) for side in (scene.subjects, scene.objects))
    counts, holds = (len(subjects), len(objects)), {}
    if counts[1] == 1 and scene.objects[0].kind == "track":
        track = scene.objects[0]
        along = track.local(subjects, 0)
        line = np.linalg.svd(along - along.mean(axis=0))[2][0]
        is_lined_up = abs(line[0]) >= np.cos(np.radians(10)) and np.ptp(along[:, 0]) >= track.size[0] / 2
        return {
            "along_position": 3 <= counts[0] <= 6 and is_lined_up and all(Pair(s, track).on(0) for s in scene.subjects)
        }
    if not all(pair.clear[0] for pair in scene.pairs()):
        return {}
    if counts[1] == 0:
        points = scene.image_points(subjects)
        cells = len(np.unique(np.floor(3 * points), axis=0))
        return {"all_over": 6 <= counts[0] <= 10 and cells >= 6 and (np.ptp(points, axis=0) >= 0.6).all()}
    if not all(Pair(s, o).level(0) for s in scene.subjects for o in scene.objects):
        return {}
    if counts == (1, 2):
        segment, offset = level(objects[1] - objects[0]), level(subjects[0] - objects[0])
        share = offset @ segment / (segment @ segment)
        is_across = 45 <= angle(segment, level(objects[0] - scene.camera)) <= 135
        holds["between"] = 0.3 <= share <= 0.7 and norm(offset - share * segment) <= 0.15 * norm(segment) and is_across
    if counts[0] == 1 and 5 <= counts[1] <= 8:
        spread = np.sqrt((norm(level(objects - objects.mean(axis=0))) ** 2).mean())
        is_central = norm(level(subjects[0] - objects.mean(axis=0))) <= 0.35 * spread
        holds["among"] = is_central and _widest_sector(objects - subjects[0]) <= 150
    if counts[1] == 1 and 5 <= counts[0] <= 8:
        radii = norm(level(subjects - objects[0]))
        holds["around_static"] = (abs(radii / radii.mean() - 1) <= 0.15).all() and _widest_sector(
            subjects - objects[0]
        ) <= 100
    return holds


def static_relations(scene):
    is_pair = len(scene.subjects) == len(scene.objects) == 1
    return {name for name, holds in (_pair_relations if is_pair else _group_relations)(scene).items() if holds}


def _goes_straight(scene, thing, span):
    """Far enough, in a line, and not along the line of sight."""
    sight = (scene.objects or scene.subjects)[0].positions.mean(axis=0) - scene.camera
    return thing.path >= span and norm(thing.travel) >= 0.95 * thing.path and 30 <= angle(thing.travel, sight) <= 150


def _arrivals(scene):
    """The senses whose reverse is another sense."""
    subject = scene.subjects[0]
    if not scene.objects:
        return {"down": _goes_straight(scene, subject, 2 * subject.radius) and angle(subject.travel, -UP) <= 20}
    pair = Pair(subject, scene.objects[0])
    if pair.o.path > 0.05 * pair.span or subject.path < pair.span:
        return {}
    if pair.o.kind == "container":
        return {"into": pair.within(0) == 0 and pair.within(-1) >= 0.9 and not pair.overlaps()}
    if pair.o.kind != "solid":
        return {}
    distances, rest = norm(level(pair.offsets)), subject.positions[-5:]
    closes = (np.diff(distances) <= 0).all() and distances[-1] <= 0.6 * distances[0]
    is_aimed = pair.level(0) and angle(subject.travel, -level(pair.offsets[0])) <= 15
    return {
        "towards": _goes_straight(scene, subject, pair.span) and pair.clear.all() and closes and is_aimed,
        "onto": pair.clear[0]
        and norm(np.diff(rest, axis=0)).sum() <= 0.05 * pair.span
        and all(map(pair.on, range(-5, 0))),
    }


def impact_frame(pair):
    """The frame of the closest contact, if the first is in the middle of the clip."""
    touching = [t for t in range(len(pair.gaps)) if pair.touch(t)]
    if touching and 8 <= touching[0] <= 22:
        return min(touching, key=lambda t: pair.part_gaps(t).min())
    return None


def _encounters(scene):
    subject, other = scene.subjects[0], scene.objects[0]
    pair = Pair(subject, other)
    is_still, is_straight = other.path <= 0.05 * pair.span, _goes_straight(scene, subject, pair.span)
    if other.kind == "track":
        is_aligned = abs(other.rotations[0][:, 0] @ subject.travel) >= np.cos(np.radians(10)) * norm(subject.travel)
        return {"along": is_still and is_straight and is_aligned and all(map(pair.on, range(len(pair.gaps))))}
    if other.kind == "tunnel":
        centers = other.local(subject.positions, 0) - other.cavity[0]
        is_in_bore = (np.abs(centers) < other.cavity[1] / 2).all(axis=1).any()
        is_past = centers[0, 0] * centers[-1, 0] < 0 and (np.abs(centers[[0, -1], 0]) > other.cavity[1][0] / 2).all()
        is_out = pair.within(0) == pair.within(-1) == 0
        return {"through": is_still and is_straight and is_in_bore and is_past and is_out and not pair.overlaps()}
    if other.kind != "solid" or subject.path < pair.span or not pair.clear[0]:
        return {}
    if not pair.clear.all():
        if (t := impact_frame(pair)) is None or t + 1 == len(pair.gaps):
            return {}
        before, after = np.diff(subject.positions[t - 1 : t + 2], axis=0)
        return {"into_crash": norm(after - before) >= 0.5 * norm(before) and after @ before > 0 and not pair.on(-1)}
    distances = norm(level(pair.offsets))
    nearest = distances.argmin()
    passes = 8 <= nearest * 29 / (len(distances) - 1) <= 21 and pair.gaps[nearest] <= 1.5 * pair.span
    if not is_still:
        both = is_straight and _goes_straight(scene, other, pair.span)
        keeps_pace = 0.8 <= subject.path / other.path <= 1.25 and (pair.gaps <= 2.5 * pair.span).all()
        return {
            "with": both and keeps_pace and angle(subject.travel, other.travel) <= 15,
            "against": both and passes and angle(subject.travel, -other.travel) <= 15,
        }
    turns = np.diff(np.unwrap(np.arctan2(pair.offsets[:, 1], pair.offsets[:, 0])))
    circles = abs(turns.sum()) >= np.radians(240) and abs(np.sign(turns).sum()) == len(turns)
    return {
        "by": is_straight and passes and pair.level(nearest),
        "over": passes
        and norm(subject.travel) >= pair.span
        and 70 <= angle(subject.travel, UP) <= 110
        and pair.above(nearest),
        "around": circles and (abs(distances / distances.mean() - 1) <= 0.25).all(),
    }


OPPOSITES = {"down": "up", "towards": "from", "onto": "off", "into": "out_of"}


def dynamic_relations(scene):
    holds = _arrivals(scene) | {OPPOSITES[name]: value for name, value in _arrivals(scene.backwards()).items()}
    return {name for name, value in (holds | (_encounters(scene) if scene.objects else {})).items() if value}


def scene_of(example, supercategories, frames):
    """From the geometry of one example: nothing here names its relation."""
    sides = [], []
    for slot in np.flatnonzero(np.isin(example["roles"], (1, 2))):
        side, group = example["roles"][slot] - 1, supercategories[example["categories"][slot]]
        used = example["part_sizes"][side, :, 0] > 0
        thing = Thing(
            *(np.float64(example[name][:frames, slot]) for name in ("positions", "rotations")),
            np.float64(example["sizes"][slot]),
            tuple(np.float64(example[f"part_{name}"][side, used]) for name in ("centers", "sizes", "rotations")),
            group if group in ("container", "track", "tunnel") else "solid",
            np.float64(example["cavity"]),
        )
        sides[side].append(thing)
    camera = (np.float64(example[name][0]) for name in ("camera_position", "camera_rotation"))
    return Scene(*sides, *camera, float(example["focal"]))
