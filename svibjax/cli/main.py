"""The entry point: set up JAX, run a command, and report bad input as one message with exit status 2.

Only the command that is run is imported, so that `svibjax --help` and `svibjax list` answer without loading JAX.
"""

import contextlib
import gc
import io
import logging
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import tyro

from svibjax.core.errors import SvibjaxError, SvibjaxWarning, warning_once

_Command = Callable[..., int | None]

# Each command's function within this package, and its line in `svibjax --help`.
_COMMANDS = {
    "list": ("listing:list_command", "List the tasks and the sizes of their splits."),
    "preview": ("data:preview", "Draw the first examples of tasks on a contact sheet."),
    "generate": ("data:generate", "Export one split of a task to a folder."),
    "mix": ("ask:mix", "Export the questions of several tasks and levels to one folder."),
    "render": ("data:render", "Render a folder of SVIB scene files."),
    "verify": ("data:verify", "Check an export's files against their checksums."),
    "train": ("train:train", "Train a baseline."),
    "evaluate": ("train:evaluate", "Score a trained baseline."),
    "benchmark": ("benchmark:benchmark", "Train and score models on each task of a suite."),
    "compare": ("benchmark:compare", "Combine the results of several benchmarks in one table."),
    "ask": ("ask:ask", "Ask a vision-language model the questions of an export."),
    "lmms-task": ("ask:lmms_task", "Write an export's questions as a task for lmms-eval."),
    "score": ("ask:score", "Score a model's predicted images, or its replies to questions."),
    "audit": ("audit:audit", "Check a task for leaks between splits, imbalance and shortcuts."),
    "bench": ("bench:bench", "Measure how fast tasks stream on this machine."),
}


def _uses_jax(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _COMMANDS.keys() - {"list"}


def _command(name: str, arguments: Sequence[str]) -> _Command:
    """The function of the command that `arguments` start with. Any other is a stand-in with only its line of help."""
    place, summary = _COMMANDS[name]

    def stand_in() -> None: ...

    if name not in arguments[:1]:
        stand_in.__doc__ = summary
        return stand_in
    command: _Command = pkgutil.resolve_name(f"svibjax.cli.{place}")
    if not _uses_jax(arguments):
        return command
    from svibjax.cli.flags import with_task_flags

    return with_task_flags(command)


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    """Print each `SvibjaxWarning` as one line, without the file and line number that Python adds."""
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if issubclass(category, SvibjaxWarning):
                print(f"svibjax: {message}", file=sys.stderr)
            else:
                usual(message, category, *place)

        warnings.simplefilter("always", SvibjaxWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@_plain_warnings()
@warning_once()
def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        status: int | None = tyro.extras.subcommand_cli_from_dict(
            {name: _command(name, arguments) for name in _COMMANDS},
            prog="svibjax",
            description="Visual world-model benchmarks, generated on the device.",
            args=arguments,
            config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
        )
    except SvibjaxError as error:
        print(f"svibjax: {error}", file=sys.stderr)
        return 2
    except SystemExit as stop:
        # Of all exits, only `Preempted` from training has a message.
        if not hasattr(stop, "message"):
            raise
        import jax

        if jax.process_index() == 0:
            print(f"svibjax: {stop.message}", file=sys.stderr)
        return 143
    except KeyboardInterrupt:
        print("svibjax: interrupted. Run the same command again to continue.", file=sys.stderr)
        return 130
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not str(error).startswith("RESOURCE_EXHAUSTED"):  # as JAX words it
            raise
        print("svibjax: out of memory. Lower --batch-size, --image-size or --count.", file=sys.stderr)
        return 2
    return status or 0


def _is_in_cluster() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def _leave(status: int, error: Exception | None = None) -> NoReturn:
    from svibjax.runtime.cluster import leave

    leave(status, error)


def main() -> None:
    """Apply the process-wide settings, run the command in `sys.argv`, and exit with its status."""
    # gcsfs logs a traceback for every error that it raises, which would bury our message.
    logging.getLogger("gcsfs").addHandler(logging.NullHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):  # without this, printing α would fail in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    if _uses_jax(sys.argv[1:]):
        gc.disable()  # what is imported stays, so no collection need walk it, now or at exit
        from svibjax.runtime.process import use_all_cores, use_compile_cache

        pkgutil.resolve_name(f"svibjax.cli.{_COMMANDS[sys.argv[1]][0]}")
        gc.freeze()
        gc.enable()
        use_all_cores()
        use_compile_cache()
    try:
        status = run()
    except BrokenPipeError:  # the reader of the output has gone, as `head` does
        _leave(141)
    except Exception as error:
        if _is_in_cluster():
            _leave(1, error)
        raise
    if status in (2, 130) and _is_in_cluster():
        _leave(status)
    sys.exit(status)
