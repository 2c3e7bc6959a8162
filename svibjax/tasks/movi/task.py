"""The class of each of the family's tasks."""

from svibjax.tasks.movi.recipes import RECIPES
from svibjax.tasks.movi.sets import MoviTask
from svibjax.tasks.movi.violations.task import ViolationTask
from svibjax.tasks.movi.violations.vocabulary import TASK_ID

TASKS = {**dict.fromkeys(RECIPES, MoviTask), TASK_ID: ViolationTask}
