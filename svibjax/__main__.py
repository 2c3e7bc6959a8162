"""`python -m svibjax`."""

from svibjax.cli.main import main

main()
