"""`python -m tack.cache [--dir D] info | pack | prune [--max-size S] | clear [--all]`."""

import argparse
import json
import sys
from collections.abc import Sequence

from tack.cache import clear, describe, pack, prune


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tack.cache", description="Tack's kernel cache."
    )
    parser.add_argument(
        "--dir", help="the cache directory, instead of TACK_CACHE_DIR or the default"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print the settings and the contents, as JSON")
    commands.add_parser("pack", help="write the entries into one bundle, for MPI runs")
    pruning = commands.add_parser("prune", help="remove the least recently used entries")
    pruning.add_argument("--max-size", help="the limit, such as 500M")
    clearing = commands.add_parser("clear", help="remove this version's entries")
    clearing.add_argument("--all", action="store_true", help="those of every version")
    options = parser.parse_args(arguments)
    try:
        if options.command == "info":
            print(json.dumps(describe(options.dir), indent=2))
        elif options.command == "pack":
            bundle, count = pack(options.dir)
            print(f"packed {count} entries into {bundle}")
        elif options.command == "prune":
            removed, left = prune(options.dir, options.max_size)
            print(f"removed {removed} entries; {left} bytes are left")
        else:
            print(f"removed {clear(options.dir, options.all)} files")
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
