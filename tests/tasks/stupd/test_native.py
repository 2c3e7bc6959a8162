import pytest

import svibjax

HEADER = "relation,subject_category,subject_supercategory,object_category,object_supercategory,image_path,"
HEADER += "subject_bbox2d,object_bbox2d,subject_position3d,object_position3d"
ROW = """towards,mug,small objects,chair,furniture,"['a/0.png', 'a/1.png']","[[1.0, 2.0, 3.0, 4.5], None]",\
"[[5, 6, 7, 8], [5, 6, 7, 8]]","[{'x': 0.5, 'y': 1, 'z': 9.5}, None]","[None, {'x': -1, 'y': 0, 'z': 7}]\""""
ALONE = """all_over,bag,small objects,,,['b.png'],"[[1, 2, 3, 4], [9, 9, 9, 9]]",[],"[{'x': 0, 'y': 0, 'z': 2}]",None"""
CLEAN = f"{HEADER}\n{ROW}\n{ALONE}\n"
TEMPORAL = ",relation,event_A_id,event_B_id,event_C_id,event_A_category,event_B_category,event_C_category,"
TEMPORAL += "event_A_start_end,event_B_start_end,event_C_start_end\n"
TEMPORAL += r"""0,['between'],3,4,5.0,/home/x/on.csv,C:\data\up.csv,by.csv,"[26, 48]","[7, 8]","[109, 147]" """.strip()


def read(folder, text, encoding="utf-8"):
    (folder / "annotations").mkdir(exist_ok=True)
    (folder / "annotations/rows.csv").write_bytes(text.encode(encoding))
    return svibjax.read_stupd(folder)


def test_published_spatial_cells(tmp_path):
    rows = read(tmp_path, CLEAN).spatial
    (clip,), (still,) = rows["towards"], rows["all_over"]
    assert clip.image_paths == (tmp_path / "stupd/a/0.png", tmp_path / "stupd/a/1.png")
    assert (clip.subject.boxes, clip.object.positions) == (((1, 2, 3, 4.5), None), (None, (-1, 0, 7)))
    assert (still.object, still.subject.boxes, still.camera) == (None, ((1, 2, 3, 4),), None)


def test_published_temporal_cells(tmp_path):
    (row,) = read(tmp_path, TEMPORAL).temporal
    assert row.labels == ("between",)
    assert [(event.relation, event.row, event.end) for event in row.events] == [
        ("on", 3, 48),
        ("up", 4, 8),
        ("by", 5, 147),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (f"STUPD rows\n\n{HEADER.upper()}\n\n{ROW}\n,,,\n{HEADER}\n{ALONE},,", "utf-8"),
        (CLEAN.replace(", ", "§").replace(",", ";").replace("§", ", "), "utf-8"),
        (CLEAN.replace("a/", "a\\\\").replace("towards", " Towards "), "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("['b.png']", "[str(1)]"), "line 3, has image_path"),
        (CLEAN.replace("b.png", "../b.png"), "stay inside"),
        (CLEAN.replace("b.png", "/b.png"), "stay inside"),
        (CLEAN.replace(", None]", "]", 1), "each of the 2 frames"),
        (CLEAN.replace("4.5", "'a'"), "subject_bbox2d"),
        (CLEAN.replace("'z': 7", "'w': 7"), "object_position3d"),
        (CLEAN.replace("towards", "near"), "relation = 'near'"),
        (CLEAN.replace('"', ""), "more cells than the header"),
        (CLEAN[:-12], "not valid CSV"),
        ("a,b\n1,2\n", "no column named 'relation'"),
        (TEMPORAL.replace("[7, 8]", "[8, 7]"), "event_b_start_end"),
        (TEMPORAL.replace("5.0", "5.5"), "event_c_id"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        read(tmp_path, text)


def test_a_cell_is_never_run(tmp_path):
    with pytest.raises(svibjax.SvibjaxError, match="Python literal"):
        read(tmp_path, CLEAN.replace("['b.png']", f"\"[open('{tmp_path}/ran', 'w').name]\""))
    assert not (tmp_path / "ran").exists()
