"""The class of each of the family's tasks."""

from svibjax.tasks.movi.recipes import RECIPES
from svibjax.tasks.movi.sets import MoviTask

TASKS = dict.fromkeys(RECIPES, MoviTask)
