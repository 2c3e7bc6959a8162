"""What the rendered pictures show, and the export."""

import functools
import json

import jax
import numpy as np
import pytest
from PIL import Image
from tasks.vsr import checker, reader
from tasks.vsr.drawing import BATCH, LEVELS, draw, frame_in, make, survey

import svibjax
from svibjax.cli.main import run
from svibjax.io import exports, previews
from svibjax.tasks.vsr.prompts.questions import question

pytestmark = pytest.mark.xdist_group("captions")

PUBLISHED = {"image", "image_link", "caption", "label", "relation", "subj", "obj", "annotator_id", "reference_frame"}
PUBLISHED |= {"vote_true_validator_id", "vote_false_validator_id"}
MARGINS = {"margin", "margin_pixels"}


@functools.cache
def pictures(number, level="medium"):
    return jax.device_get(make().render(survey(level).select(slice(number * BATCH, (number + 1) * BATCH))))


def areas(masks):
    return np.stack([(masks == slot + 1).sum(axis=(1, 2)) for slot in range(9)], axis=1)


def rim(region):
    """The outermost pixels of a region, as complex numbers."""
    inner = np.all([np.roll(region, step, axis) for step in (1, -1) for axis in (0, 1)], axis=0)
    return np.argwhere(region & ~inner) @ [1, 1j]


def alone(batch, slot):
    variants, furniture = np.where(np.arange(9) == slot, batch.variants, -1), np.full_like(batch.furniture, -1)
    return np.asarray(make().render(batch.replace(variants=variants, furniture=furniture)).mask)


@pytest.mark.long
@pytest.mark.parametrize("level", LEVELS)
def test_the_named_objects_are_well_seen(level):
    for number in range(4):
        batch = pictures(number, level)
        assert (batch.image.shape, batch.image.dtype) == ((BATCH, 128, 128, 3), "uint8")
        seen, whole = areas(batch.mask), sum(areas(alone(batch, slot)) for slot in (0, 1, 6, 8))
        assert seen[:, :2].min() >= 0.0015 * 128**2
        assert 0.3 <= (seen[whole > 0] / whole[whole > 0]).min() < 0.9
        assert (seen[:, 6:][batch.categories[:, 6:] >= 0] >= 0.001 * 128**2).all()
        borders = np.concatenate([batch.mask[:, [0, -1]], batch.mask[:, :, [0, -1]].swapaxes(1, 2)], axis=1)
        assert not areas(borders).any()


def test_the_boxes_of_the_evidence_fit_the_rendered_objects():
    batch, shares = pictures(0), []
    for row, mask in enumerate(batch.mask):
        for slot, named in enumerate(question(make(), row, batch.select(row)).evidence.objects[:2]):
            pixels, (low, high) = np.argwhere(mask == slot + 1)[:, ::-1] + 0.5, 128 * np.reshape(named.boxes, (2, 2))
            assert (low - 1.5 < pixels).all() and (pixels < high + 1.5).all()
            shares.append(np.prod((np.ptp(pixels, axis=0) + 1) / (high - low)))
    assert np.median(shares) > 0.7


@pytest.mark.long
def test_contact_and_gaps_show():
    for level in LEVELS:
        task = make(relations=["touching", "against", "attached to"], difficulty=level)
        batch = jax.device_get(task.render(draw(task), image_size=416))
        for mask, label in zip(batch.mask, batch.label, strict=True):
            pixels_between = np.abs(rim(mask == 1)[:, None] - rim(mask == 2)).min() - 1
            assert pixels_between <= 3 if label else pixels_between >= 4


def test_export_is_read_checked_and_scored(tmp_path, capsys, monkeypatch):
    # One batch size, as in the other tests, so that nothing is compiled again.
    for module in (exports, previews):
        monkeypatch.setattr(module, "batch_size_for", lambda *_: BATCH)
    out = tmp_path / "export"
    for count in (20, BATCH):
        assert (
            run(
                [
                    "generate",
                    "vsr/random",
                    "--image-format",
                    "png",
                    "--image-size",
                    "128",
                    "--count",
                    str(count),
                    "--out",
                    str(out),
                ]
            )
            == 0
        )
    rows, batch = svibjax.read_vsr(out), pictures(0)
    assert [row.caption for row in rows] == make().captions(batch)
    assert [row.label for row in rows] == batch.label.tolist()
    assert (len({row.relation for row in rows}), len({row.pair_id for row in rows})) == (35, 70)
    for row, image, mask in zip(rows, batch.image, batch.mask, strict=True):
        np.testing.assert_array_equal(Image.open(out / "images" / row.image), image)
        np.testing.assert_array_equal(Image.open(out / "masks" / row.image), mask)
        scene = json.loads((out / "scenes" / f"{row.id}.json").read_text())
        scene = {name: field if name in ("nouns", "colors") else np.array(field) for name, field in scene.items()}
        assert scene["nouns"][:2] == [row.subj, row.obj]
        assert reader.named_slots(scene, reader.parse(row.caption, make().vocabulary["noun"])) == (0, 1)
        assert checker.label(scene, row.relation, frame_in(row.caption)) is row.label
        assert frame_in(row.caption) == row.true_in
        assert row.caption in row.prompt

    lines = [json.loads(line) for line in (out / "train.jsonl").read_text().splitlines()]
    assert set(lines[0]) == PUBLISHED | {
        "id",
        "pair_id",
        "category",
        "true_in",
        "prompt",
        "difficulty",
        "cue",
        *MARGINS,
    }
    for first, second in zip(lines[::2], lines[1::2], strict=True):
        differing = {name for name in first if first[name] != second[name]}
        assert differing - MARGINS == {"id", "image", "image_link", "label"}
    np.testing.assert_allclose([row.margin for row in rows], batch.margin, atol=1e-4)
    np.testing.assert_allclose([row.margin_pixels for row in rows], batch.margin_pixels, atol=0.051)
    np.testing.assert_allclose(batch.margin_pixels, 128 * batch.image_margin)
    assert [line["id"] for line in lines] == [f"train-{index:08d}" for index in range(BATCH)]

    blind = [{"id": line["id"], "reply": "True" if len(line["prompt"]) % 2 else "No"} for line in lines]
    (tmp_path / "blind.jsonl").write_text("\n".join(map(json.dumps, blind)))
    (tmp_path / "right.txt").write_text("".join(f"{row.label}\n" for row in rows))
    for replies, correct, pairs in (("blind.jsonl", 70, 0), ("right.txt", 140, 70)):
        capsys.readouterr()
        assert run(["score", str(out), str(tmp_path / replies), "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert (report["overall"]["correct"], report["pairs"]["correct"]) == (correct, pairs)

    assert run(["preview", "vsr/random", "--out", str(tmp_path / "sheet.png")]) == 0
    assert Image.open(tmp_path / "sheet.png").width > 8 * 128


@pytest.mark.long
def test_a_default_export_is_what_vsrs_loader_reads(tmp_path):
    """It loads `*.jpg` of one folder by name, and takes `image`, `caption` and `label` of each line."""
    command = ["generate", "vsr/zeroshot", "--split", "test", "--relations", "left of", "--count", "4"]
    assert run([*command, "--out", str(tmp_path)]) == 0
    images = {path.name: Image.open(path) for path in tmp_path.glob("images/*.jpg")}
    rows = [json.loads(line) for line in (tmp_path / "test.jsonl").read_text().splitlines()]
    assert [(images[row["image"]].format, images[row["image"]].size) for row in rows] == [("JPEG", (416, 416))] * 4
    assert sorted(row["label"] for row in rows) == [0, 0, 1, 1]
    assert all(frame_in(row["caption"]) for row in rows)


@pytest.mark.long
def test_one_example_and_a_padded_epoch_on_two_devices():
    task = svibjax.make("vsr/random", image_size=(48, 64))
    example, (batch,) = task[5], task.epoch(8, episodes=6, outputs=["depth"])
    assert (example.image.shape, batch.depth.shape, batch.present.sum()) == ((48, 64, 3), (8, 48, 64), 6)
    assert task.captions(example) == task.captions(batch)[5:6] == make().captions(survey().select(5))
    np.testing.assert_array_equal(task.render(example).mask, example.mask)
