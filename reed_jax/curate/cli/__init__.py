"""The `reed` command. Each verb calls the public function of its name, and prints the result."""

import logging
from collections.abc import Sequence

from reed_jax.curate.cli.parser import build_parser
from reed_jax.options.command import run_command
from reed_jax.options.importing import import_methods
from reed_jax.options.startup import prepare_jax


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command. The status is 2 for bad input, 1 for a failure and 130 if interrupted."""

    def command() -> int:
        arguments = vars(build_parser().parse_args(argv))
        prepare_jax()
        import_methods(arguments.pop("modules"))
        if arguments["verb"] == "fit":
            logging.getLogger("reed_jax").info("Reading the data, and compiling the model ...")
        from reed_jax.curate.cli import verbs  # late, so that `--help` is instant

        verbs.run(arguments)
        return 0

    return run_command(command)
