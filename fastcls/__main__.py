"""python -m fastcls run | compare | warmup | info"""

import argparse
from importlib import import_module

COMMANDS = {
    "run": "run a script or a module unchanged, with fastcls in scikit-learn's place",
    "compare": "time every classifier beside scikit-learn's on the digits data",
    "warmup": "compile the default kernels into the cache",
    "info": "print the vector width, threads and cache folder",
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastcls")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary)
    run = commands.choices["run"]
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    run.add_argument("-q", "--quiet", action="store_true", help="do not say what ran where")
    run.add_argument(
        "program", nargs=argparse.REMAINDER, help="its path or name, and its arguments"
    )
    options = vars(parser.parse_args(arguments))
    if options.get("program") == []:
        run.error("name a script, or a module after -m")
    import_module(f"fastcls.commands.{options.pop('command')}").run(**options)


if __name__ == "__main__":
    main()
