"""`python -m svibjax`, and the command."""

from svibjax.cli.main import main

if __name__ == "__main__":
    main()
