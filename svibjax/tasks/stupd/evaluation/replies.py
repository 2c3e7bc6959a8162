"""Score replies to the multiple-choice questions on an export."""

from pathlib import Path

from svibjax.evaluation.questioning import make_questioning
from svibjax.tasks.abilities import FileScoring
from svibjax.tasks.stupd.labels.intervals import FRAMES_PER_PICTURE, WINDOW
from svibjax.tasks.stupd.prompts.choices import pictures, question, worded
from svibjax.tasks.stupd.records import Clips, relation_of
from svibjax.tasks.stupd.task import StupdTask

# For whether A and B show in the last picture of a temporal question: the likeliest relation of each set of options.
_LIKELIEST = {
    (False, False): ("before", "during", "at"),
    (False, True): ("before", "around", "by"),
    (True, False): ("after", "around", "since"),
    (True, True): ("after", "while", "since"),
}


def _topics(task: StupdTask, example: Clips) -> dict[str, str]:
    return {"relation": relation_of(example)}


def _baselines(task: StupdTask, index: int, example: Clips) -> dict[str, int]:
    """The option of a temporal question that its last picture suggests. `since` means that A lasts into it."""
    if "intervals" not in example:
        return {}
    shows_a, shows_b = (example.intervals[:2, 1] > WINDOW - FRAMES_PER_PICTURE).tolist()
    is_likeliest = [name in _LIKELIEST[shows_a, shows_b] for name in worded(task, index, example).options]
    return {"the last picture alone": is_likeliest.index(max(is_likeliest))}


def read_references(path: Path) -> None:
    """Always None: STUPD's published files hold no questions, so replies can only be scored against an export."""


SCORING = FileScoring(read_references)
QUESTIONING = make_questioning(question, pictures, topics=_topics, baselines=_baselines, benchmark="relation questions")
