"""The parts from which a family of tasks is built. Each built-in family is a subpackage."""

from svibjax.core.errors import check_integer
from svibjax.core.keys import below, example_key, random_words, uniform
from svibjax.core.records import Record
from svibjax.core.retries import best_attempt
from svibjax.tasks.abilities import AuditChecks, Entry, FileScoring, NativeLayout, Prompts, Questioning, Tile
from svibjax.tasks.family import Family
from svibjax.tasks.flags import Syntax
from svibjax.tasks.options import Options, option
from svibjax.tasks.questions import Evidence, Fact, NamedBox, Question
from svibjax.tasks.rendering import RenderRequest, render_clips
from svibjax.tasks.task import Task

__all__ = [
    "AuditChecks",
    "Entry",
    "Evidence",
    "Fact",
    "Family",
    "FileScoring",
    "NamedBox",
    "NativeLayout",
    "Options",
    "Prompts",
    "Question",
    "Questioning",
    "Record",
    "RenderRequest",
    "Syntax",
    "Task",
    "Tile",
    "below",
    "best_attempt",
    "check_integer",
    "example_key",
    "option",
    "random_words",
    "render_clips",
    "uniform",
]
