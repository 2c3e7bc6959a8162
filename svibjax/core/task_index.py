"""What `svibjax list` needs to know, in a module that imports neither JAX nor a family, which takes seconds.

The families define their tasks. A test holds this index equal to them.
"""

ENTRY_POINTS = "svibjax.families"  # the group in which a plug-in names its family

_RULES = ("S-A", "S-NA", "M-A", "M-NA")

# The size of each split of each built-in task, with its default options.
SPLIT_SIZES = {
    **{
        f"svib/{world}/{rule}": {"train": 64_000, "val": 9_600, "test_id": 9_600, "test": 8_000}
        for world in ("dsprites", "clevr", "clevrtex")
        for rule in (*_RULES, "omni")
    },
    "stupd/static": {"train": 56_000, "val": 7_000, "test_id": 14_000, "test": 14_000},
    "stupd/dynamic": {"train": 64_000, "val": 8_000, "test_id": 16_000, "test": 16_000},
    "stupd/spatial": {"train": 120_000, "val": 15_000, "test_id": 30_000, "test": 30_000},
    "stupd/temporal": {"train": 40_000, "val": 5_000, "test_id": 10_000, "test": 10_000},
    **{f"vsr/{name}": {"train": 7_680, "val": 1_096, "test": 2_196} for name in ("random", "zeroshot", "plain")},
    **{f"motion/{name}": {"train": 20_000, "val": 1_200, "test": 2_400} for name in ("qa", "strict")},
    **{
        f"dynamics/{world}/{rule}": {"train": 64_000, "val": 10_000, "test_id": 10_000, "test": 10_000}
        for world in ("dsprites", "clevr")
        for rule in _RULES
    },
    **{f"movi/{name}": {"train": 9_750, "val": 250, "test_id": 1_000, "test": 1_000} for name in "abcde"},
    "movi/violations": {"train": 24_000, "val": 480, "test": 4_800},
}
