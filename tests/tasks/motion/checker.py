"""The motion rules again, in float64 NumPy and from their written definitions. It imports nothing of the library."""

import re

import numpy as np

WAYS = (("left", "right"), ("up", "down"), ("backward", "forward"))
MULTIPLES = {"easy": 1.25, "medium": 1.125, "hard": 1.0}
_RAYS = np.stack(np.meshgrid(*[np.linspace(-31 / 64, 31 / 64, 32)] * 2), axis=-1).reshape(-1, 2)


def _direction(vector, least, gap, margin):
    order = np.argsort(-np.abs(vector))
    first, second = np.abs(vector)[order[:2]]
    is_clear = first >= margin * least and first >= margin * 2 * second and first - second >= margin * gap
    return WAYS[order[0]][int(vector[order[0]] > 0)] if is_clear else None


def _change(start, end, names, margin):
    return names[int(end > start)] if abs(end - start) >= margin * max(0.1, 0.2 * start) else None


class Clip:
    """The nine measurement frames of stored or exported geometry."""

    def __init__(self, geometry):
        self.camera, self.axes, self.places = (
            np.asarray(geometry[name], float)[::4] for name in ("camera_position", "camera_rotation", "positions")
        )
        self.focal = float(geometry["focal"])
        rise = np.c_[_RAYS / self.focal, np.ones(len(_RAYS))] @ self.axes[:, :, 2].T
        depths = (self.camera[:, 2] / -np.minimum(rise, -1e-30))[rise < 0]
        self.unit = np.quantile(depths, 0.5, method="lower")

    def answer(self, task, start, end, target, margin=1.0):
        """None if the question may not be asked."""
        camera, places, axes = self.camera / self.unit, self.places / self.unit, self.axes[start]
        if task == "camera_translation_direction":
            return _direction(axes @ (camera[end] - camera[start]), 0.1, 0.05, margin)
        if task == "camera_view_direction_change":
            x, y, z = axes @ self.axes[end, 2]
            return _direction(np.degrees([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))]), 15, 8, margin)
        if task == "object_world_motion_direction":
            return _direction(axes @ (places[end, target] - places[start, target]), 0.1, 0.05, margin)
        if task == "camera_object_distance_change":
            ranges = np.linalg.norm(places[:, target] - camera, axis=1)
            return _change(ranges[start], ranges[end], ("closer", "farther"), margin)
        if task == "object_pair_distance_change":
            gaps = np.linalg.norm(places[:, 0] - places[:, 1], axis=1)
            is_apart = gaps[start] >= margin * 0.08
            return _change(gaps[start], gaps[end], ("decreased", "increased"), margin) if is_apart else None
        travels = np.linalg.norm(np.diff(places[start : end + 1, :2], axis=0), axis=2).sum(axis=0)
        short, long = np.sort(travels)
        is_clear = long - short >= margin * 0.1 and long >= margin * max(1.5 * short, 0.2)
        return "AB"[travels.argmax()] if is_clear else None

    def seen(self, frame, points):
        """Image places from −0.5 to 0.5, and depths."""
        local = (points - self.camera[frame]) @ self.axes[frame].T
        return self.focal * local[:, :2] / local[:, 2:], local[:, 2]

    def steps(self):
        """[8, 3]: camera path, camera rotation and dynamics."""
        rows = []
        for new in range(1, 9):
            cosine = (np.trace(self.axes[new] @ self.axes[new - 1].T) - 1) / 2
            (was, depth_was), (now, depth) = (self.seen(new, self.places[frame]) for frame in (new - 1, new))
            is_visible = (np.abs(now) <= 0.5).all(axis=1) & (depth > 0) & (depth_was > 0)
            flow = np.linalg.norm(now - was, axis=1)[is_visible].max(initial=0) / np.sqrt(2)
            path = np.linalg.norm(self.camera[new] - self.camera[new - 1]) / self.unit
            rows.append([path, np.degrees(np.arccos(min(cosine, 1))), flow])
        return np.array(rows)

    def group(self, start, end):
        """A letter is ? unless it is 10% clear of its threshold, and for H within the window."""
        shares = self.steps() / (0.2, 40, 0.12)
        totals = zip(shares.sum(axis=0), shares[start:end].sum(axis=0), strict=True)
        return "".join("H" if inside >= 1.1 else "L" if whole <= 0.9 else "?" for whole, inside in totals)

    def image_motion(self, task, start, end, target, options):
        places, depths = map(np.array, zip(*(self.seen(k, self.places[k, :2]) for k in range(9)), strict=True))
        if task == "object_world_motion_direction":
            shrinking = self.focal * np.log(depths[end, target] / depths[start, target])
            drift = (places[end, target] - places[start, target]) * [1, "up" in options]
            return _direction(np.append(drift, shrinking), 0, 0, 0)
        if task == "camera_object_distance_change":
            return "farther" if depths[end, target] > depths[start, target] else "closer"
        if task == "object_pair_distance_change":
            gaps = np.linalg.norm(places[:, 0] - places[:, 1], axis=1)
            return "increased" if gaps[end] > gaps[start] else "decreased"
        if task == "object_travel_distance_comparison":
            return "AB"[np.linalg.norm(np.diff(places[start : end + 1], axis=0), axis=2).sum(axis=0).argmax()]
        return None


def faults(geometry, record):
    """What is wrong with a record that has the fields of `qa.jsonl`."""
    clip, (start, *_, end) = Clip(geometry), record["frame_indices"]
    question = record["task"], start, end, int("A" not in record["target_mapping"])
    options, multiple = record["options"], MULTIPLES[record.get("difficulty", "easy")]
    answer, apparent = clip.answer(*question, multiple), clip.image_motion(*question, options)
    turns = clip.steps()[:, 1]
    holds = {
        "answer": answer == record["answer"] == options[record["answer_index"]],
        "group": clip.group(start, end) == record["group"],
        "cue": record["cue"] == (apparent and ("consistent" if apparent == answer else "conflict")),
        "image_motion_index": record["image_motion_index"] == (apparent and options.index(apparent)),
        "background_depth": abs(geometry["background_depth"] / clip.unit - 1) < 1e-3,
        "window": end - start >= 2,
        "turns": turns.sum() <= 120 and turns.max() < np.degrees(np.arctan(0.5 / clip.focal)),
    }
    return [name for name, is_right in holds.items() if not is_right]


def least_gap(scene):
    """Over all 33 frames: the least gap between the camera or an object and anything else, the ground included.

    Every box is upright, so two are apart along the vertical or along one of their four horizontal axes.
    """
    is_there, is_furnished = scene["variants"] >= 0, scene["furniture"] >= 0
    own = np.concatenate([scene["camera_position"][:, None], scene["positions"][:, is_there]], axis=1)
    furniture = np.broadcast_to(scene["furniture_positions"][is_furnished], (33, is_furnished.sum(), 3))
    centers = np.concatenate([own, furniture], axis=1)
    halves = np.concatenate([np.zeros((1, 3)), scene["sizes"][is_there], scene["furniture_sizes"][is_furnished]]) / 2
    turns = scene["rotations"][0, is_there]
    yaws = np.r_[0, np.arctan2(turns[:, 1, 0], turns[:, 0, 0]), scene["furniture_yaws"][is_furnished]]
    edges = np.exp(1j * yaws)[:, None] * [1, 1j]  # horizontal vectors are complex numbers
    first, second = np.array([(a, b) for a in range(own.shape[1]) for b in range(a + 1, len(yaws))]).T
    axes = np.hstack([edges[first], edges[second]]).conj()
    sides = np.hstack([(edges * halves[:, :2])[each] for each in (first, second)])
    offsets = centers[:, first] - centers[:, second]
    across = np.abs(((offsets @ [1, 1j, 0])[..., None] * axes).real)
    across -= np.abs((axes[..., None] * sides[:, None]).real).sum(axis=2)
    above = np.abs(offsets[..., 2]) - halves[first, 2] - halves[second, 2]
    return min(np.maximum(across.max(axis=2), above).min(), (own[..., 2] - halves[: own.shape[1], 2]).min())


def described(scene, phrase, nouns, colors):
    """The slots of the objects that fit a `phrase`. `nouns` and `colors` have each slot's words, or None."""
    clip, frame = Clip(scene), int(phrase[-1]) if phrase[-1].isdigit() else 0
    head, _, anchor = re.sub(r" (to|from) (?=the )", "|", re.sub(r" at F\d$", "", phrase)).partition("|")
    slots = [slot for slot, noun in enumerate(nouns) if noun and re.search(rf"\b{noun}\b", head)]
    if not anchor and "picture" not in head:
        return [slot for slot in slots if head in (f"the {nouns[slot]}", f"the {colors[slot]} {nouns[slot]}")]
    places = clip.places[frame, slots]
    if not anchor:
        across, depths = clip.seen(frame, places)
        slots, values = np.array(slots)[depths > 0], across[depths > 0, 0] * (1 if "left" in head else -1)
    else:
        [origin] = (
            [clip.camera[frame]]
            if anchor == "the camera"
            else clip.places[frame, described(scene, anchor, nouns, colors)]
        )
        values = np.linalg.norm(places - origin, axis=1) * (1 if re.search("nearest|closest", head) else -1)
    return [slots[values.argmin()]]
