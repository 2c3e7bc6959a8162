"""Audit SVIB's twelve published tasks at each published α, and print the tables of docs/audit.md."""

import itertools
import sys

import tyro

import svibjax
from svibjax.audits import COUNT, PICTURES, audit
from svibjax.cli.cache import use_compile_cache
from svibjax.cli.main import use_all_cores
from svibjax.metrics.audits.checks import Audit, Check, Status
from svibjax.reports.audit_table import percent
from svibjax.tasks.studio.rules import RULE_FOLDERS

WORLDS, ALPHAS = ("dsprites", "clevr", "clevrtex"), (0.0, 0.2, 0.4, 0.6)


def find(result: Audit, start: str) -> Check:
    return next(check for check in result.checks if check.name.startswith(start))


def row(results: list[Audit]) -> list[str]:
    """One task, at each α."""
    cells = [results[0].task.removeprefix("svib/")]
    for result in results:
        episodes, binds = find(result, "Training episodes with"), find(result, "Held-out binds")
        cells.append(f"{percent(episodes.share)} ({binds.count}/{binds.total})")
    rivals = [find(result, "Swapped inputs") for result in results]
    cells.append(f"{', '.join(str(check.count) for check in rivals)} of {rivals[0].total}")
    cells.append(percent(min(find(result, "Test episodes whose").share or 0 for result in results)))
    return [*cells, percent(find(results[0], "Right by copying").share)]


def main(count: int = COUNT, pictures: int = PICTURES) -> int:
    """The status is 1 if a promise is broken.

    Args:
        count: Episodes of each split to sample.
        pictures: How many of those to render.
    """
    use_all_cores()
    use_compile_cache()
    headings = ["Task", *(f"Leak, α = {alpha:g}" for alpha in ALPHAS), "Rivals at each α", "Inputs seen", "Copying"]
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    results = []
    for world, rule in itertools.product(WORLDS, RULE_FOLDERS):
        tasks = [svibjax.make(f"svib/{world}/{rule}", alpha=alpha) for alpha in ALPHAS]
        results += [audit(task, count=count, pictures=pictures) for task in tasks]
        print(f"| {' | '.join(row(results[-len(ALPHAS) :]))} |", flush=True)
    print()
    for world, start in itertools.product(WORLDS, ("Objects that show", "Examples placed by")):
        checks = [find(result, start) for result in results if result.task.split("/")[1] == world]
        cases, total = sum(check.count for check in checks), sum(check.total for check in checks)
        print(f"{world}: {checks[0].name}: {cases:,} of {total:,}")
    for status in (Status.KEPT, Status.BROKEN, Status.UNDECIDED):
        print(f"Promises {status}: {sum(check.status == status for result in results for check in result.checks)}")
    for result in results:
        for check in result.broken:
            print(f"{result.task}, alpha {result.options['alpha']}: {check}")
    return int(any(result.broken for result in results))


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
