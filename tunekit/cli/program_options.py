"""What `tunekit run` and `tunekit profile` share.

They stand in front of someone's program, so they use argparse, which starts 0.15 s sooner than Typer.
"""

from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence


def parser_for(command: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(
        f"tunekit {command}", "%(prog)s [OPTIONS] PROGRAM [ARGS]...", description, allow_abbrev=False
    )
    add = parser.add_argument
    add(
        "program",
        nargs=REMAINDER,
        metavar="PROGRAM",
        help="A Python script or an installed command, and its arguments. tunekit's options go before it.",
    )
    add("-m", dest="module", action="store_true", help="Run a module, as 'python -m' does.")
    for name, meaning in {
        "--only": "Only this kernel; * matches any text.",
        "--skip": "Leave this kernel as it is.",
        "--any-local-size": "Declare this kernel right at every local size, although it uses work-groups.",
    }.items():
        add(name, metavar="KERNEL", action="append", default=[], help=f"{meaning} May be repeated.")
    return parser


def parse(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    """Options after the program's name are its own."""
    options = parser.parse_args(words)
    options.program = options.program[options.program[:1] == ["--"] :]
    if not options.program:
        parser.error("name the program to run")
    return options


def chosen_kernels(options: Namespace) -> dict[str, list[str]]:
    return {"only": options.only, "skip": options.skip, "any_local_size": options.any_local_size}
