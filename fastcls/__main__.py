"""python -m fastcls compare | warmup | info"""

import argparse
from importlib import import_module

COMMANDS = {
    "compare": "time every classifier beside scikit-learn's on the digits data",
    "warmup": "compile the default kernels into the cache",
    "info": "print the vector width, threads and cache folder",
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastcls")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary)
    import_module(f"fastcls.commands.{parser.parse_args(arguments).command}").run()


if __name__ == "__main__":
    main()
