"""How long the parser takes on real programs, and whether it understands them.

python benchmarks/parser.py record FOLDER SCRIPT [ARGS]   saves each program that a pyopencl script builds
python benchmarks/parser.py read FOLDER [--build]         reads them, and any .cl file there

Times are CPU time, for the parse and the facts of a program's slowest kernel, with nothing cached. With --build, the
normal form and the bounds-checked text of each program are built on the default device as well.
"""

import argparse
import json
import runpy
import statistics
import sys
import time
from pathlib import Path

import pyopencl as cl

from tunekit.devices import select
from tunekit.opencl.macros import driver_macros
from tunekit.opencl.outcomes import Failure
from tunekit.opencl.programs import build_program
from tunekit.source.code import Code
from tunekit.source.facts import kernel_facts
from tunekit.source.isolation import isolated
from tunekit.source.text import digest, expand, split_options


def record(folder, script, arguments):
    folder.mkdir(parents=True, exist_ok=True)
    create, build = cl.Program.__init__, cl.Program.build

    def creating(program, *args):
        create(program, *args)
        program.recorded_source = args[1] if len(args) == 2 else None

    def building(program, options=(), *args, **keywords):
        built = build(program, options or [], *args, **keywords)
        if source := program.recorded_source:
            folders, rest = split_options([options] if isinstance(options, str) else options or [])
            text = expand(source if isinstance(source, str) else source.decode(), folders)
            entry = {"text": text, "options": [word for word in rest if word], "kernels": kernels_of(built)}
            (folder / f"{script.stem}-{digest(text, rest)[:8]}.json").write_text(json.dumps(entry), "utf-8")
        return built

    cl.Program.__init__, cl.Program.build = creating, building
    sys.argv, sys.path[0] = [str(script), *arguments], str(script.parent)
    runpy.run_path(str(script), run_name="__main__")


def kernels_of(program):
    return [name for name in program.get_info(cl.program_info.KERNEL_NAMES).split(";") if name]


def programs(folder, context, device):
    for path in sorted(folder.iterdir()):
        if path.suffix == ".json":
            entry = json.loads(path.read_text("utf-8"))
            code = Code(entry["text"], tuple(entry["options"]), tuple(map(tuple, entry.get("defines", ()))))
            yield path.stem, code, entry["kernels"]
        elif path.suffix == ".cl":
            text = expand(path)
            yield path.stem, Code(text), kernels_of(build_program(context, device, text, []))


def timed(function, *args):
    """The result, and the CPU time of this thread and of the parser's process."""
    began = time.thread_time() + isolated(time.process_time)
    result = function(*args)
    return result, time.thread_time() + isolated(time.process_time) - began


def failed_builds(context, device, code, kernels):
    from tunekit.source.bounds import bounds_checked
    from tunekit.source.normal_form import normal_form

    checked, seconds = timed(bounds_checked, code, kernels)
    texts = {"normal form": normal_form(code, kernels)} | ({"bounds-checked text": checked.text} if checked else {})
    failures = [f"it has no {name}" for name, text in texts.items() if text is None]
    for name, text in texts.items():
        try:
            build_program(context, device, text or "", code.options)
        except Failure as failure:
            failures.append(f"its {name} does not build: {failure.message[:600]}")
    return failures, f"  {len(checked.arrays) if checked else 'no'} arrays checked in {seconds * 1e3:.0f} ms"


def read(folder, build):
    context = cl.Context([device := select()])
    print(f"Starting the parser's process and loading libclang: {isolated(time.process_time) * 1e3:.0f} ms")
    times, faulty, count = [], 0, 0
    for name, code, kernels in programs(folder, context, device):
        names, scanning = timed(lambda code: code.driver_names, code)
        code = code.with_driver(lambda names, code=code: driver_macros(context, device, code.options, names))
        slowest, faults, note = 0.0, [], ""
        for index, kernel in enumerate(kernels):
            # Another text for each kernel, so that each pays for a parse.
            fresh = Code(code.text + "\n" * index, code.options, code.defines, code.driver)
            facts, seconds = timed(kernel_facts, fresh, kernel)
            slowest = max(slowest, scanning + seconds)
            faults += [f"{kernel}: {facts.doubt}"] if facts.doubt else []
        if build:
            failures, note = failed_builds(context, device, code, kernels)
            faults += failures
        times.append(slowest)
        faulty, count = faulty + bool(faults), count + len(kernels)
        print(f"{name:32} {len(code.text) >> 10:4} KiB {len(names):3} driver names {slowest * 1e3:5.0f} ms{note}")
        print("".join(f"    {fault}\n" for fault in faults), end="", flush=True)
    print(f"{len(times)} programs with {count} kernels, {faulty} with a fault, on {device.name}")
    print(f"Median {statistics.median(times) * 1e3:.0f} ms, slowest {max(times) * 1e3:.0f} ms")
    return faulty


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    recording, reading = modes.add_parser("record"), modes.add_parser("read")
    recording.add_argument("folder", type=Path)
    recording.add_argument("script", type=Path)
    recording.add_argument("arguments", nargs=argparse.REMAINDER)
    reading.add_argument("folder", type=Path)
    reading.add_argument("--build", action="store_true")
    given = parser.parse_args()
    if given.mode == "record":
        return record(given.folder.resolve(), given.script.resolve(), given.arguments)
    return bool(read(given.folder, given.build))


if __name__ == "__main__":
    sys.exit(main())
