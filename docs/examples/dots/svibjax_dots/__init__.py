"""How many dots are there, and of which colour? An example of a family."""

from svibjax.tasks import Family

FAMILY = Family("dots", __name__)
