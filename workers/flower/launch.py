"""Starts Flower, the same way under `reconciler flower` and `celery -A workers flower`."""

import click

from reconciler.errors import InputError


def main(argv: list[str]) -> None:
    from celery.bin.celery import celery
    from tornado.options import Error, options

    from workers.flower.server import prepare

    prepare()
    if "--help" in argv:
        options.print_help()
        return
    flags = _joined(argv)
    try:
        options.parse_command_line(["flower", *flags], final=False)
    except (Error, ValueError) as error:
        raise InputError(f"a Flower option has a bad value: {error}") from None
    try:
        celery.main(["--app", "workers", "flower", *flags], "celery", standalone_mode=False)
    except click.UsageError as error:
        raise InputError(error.message) from None


def prepare_if_flower() -> None:
    """Flower has no hook of its own, but Celery's command line loads the app just before it starts Flower."""
    context = click.get_current_context(silent=True)
    if context and context.invoked_subcommand == "flower":
        from workers.flower.server import prepare

        prepare()


def _joined(argv: list[str]) -> list[str]:
    """Flower reads only `--port=1`, and silently skips both `1` in `--port 1` and a flag that it does not know."""
    from flower.command import is_flower_option

    flags: list[str] = []
    for word in argv:
        if word.startswith("--"):
            if not is_flower_option(word):
                raise InputError(f"Flower has no option {word.partition('=')[0]}; see `reconciler flower --help`")
            flags.append(word)
        elif flags and "=" not in flags[-1]:
            flags[-1] += f"={word}"
        else:
            raise InputError("Flower takes only options such as --port=5555; see `reconciler flower --help`")
    return flags
