"""`python -m svibjax`, and the command."""

import gc


def main() -> None:
    gc.disable()  # what is imported stays, so no collection need walk it, now or at exit
    from svibjax.cli import main as commands

    gc.freeze()
    gc.enable()
    commands.main()


if __name__ == "__main__":
    main()
