"""`tunekit learn`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tunekit.cli import options
from tunekit.errors import InputError
from tunekit.files import user_path


def learn(
    file: Annotated[Path | None, Argument(help="The table. Default: the per-user table.", show_default=False)] = None,
    table: Annotated[Path | None, Option(hidden=True)] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save the rules here. Default: print them.")
    ] = None,
    mlgo_file: Annotated[
        Path | None, Option(metavar="FILE", help="Learn from Arm's kinds of GEMM only, and save an MLGO file.")
    ] = None,
    kernel: Annotated[str | None, Option(metavar="NAME", help="Only this kernel or operation.")] = None,
    objective: options.Objectives = None,
    limit: options.Limits = None,
    cold_cache: options.ColdCache = False,
    leaves: Annotated[int, Option(metavar="N", help="The most leaves in a tree.")] = 12,
    as_json: options.Json = False,
) -> None:
    """Fit small decision trees that choose a configuration for shapes that were never tuned."""
    from tunekit.rules.files import format_rules, load_rules
    from tunekit.rules.learning import lessons
    from tunekit.tables import default_table_path
    from tunekit.tables.disk import replace_file

    path = user_path(file or table or default_table_path())
    if not path.exists():
        raise InputError(f"there is no table {path}")
    if output and output.suffix.lower() == ".mlgo":
        output, mlgo_file = None, mlgo_file or output
    for target in filter(None, (output, mlgo_file)):
        try:
            is_ours = not (target.exists() and target.stat().st_size) or all(r.learned for r in load_rules(target))
        except InputError:
            is_ours = False
        if not is_ours:
            raise InputError(f"{target} holds something other than learned rules; name another file")
    learned = lessons.learn(
        path,
        kernel,
        max_leaves=leaves,
        for_mlgo=bool(mlgo_file),
        objective=objective,
        limits=limit,
        cold_cache=cold_cache,
    )
    text = format_rules([lesson.rule for lesson in learned])
    if mlgo_file:
        replace_file(mlgo_file, lessons.as_mlgo(learned))
    if output:
        replace_file(output, text)
    if as_json:
        print(json.dumps({"trees": [lesson.figures for lesson in learned], "rules": text}))
        return
    # As comments, so that what is printed is itself a rule file.
    for lesson in learned:
        print("\n".join(f"# {line}" for line in str(lesson).splitlines()))
    saved = " and ".join(map(str, filter(None, (output, mlgo_file))))
    print(f"# Saved in {saved}." if saved else text)
