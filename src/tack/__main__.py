"""`python -m tack info` and `python -m tack check DEVICE`."""

import argparse
import sys
from collections.abc import Sequence

import tack
from tack.conformance.info import description, devices_of, overview
from tack.conformance.run import check_device
from tack.runtime.devices import DEVICE_TYPES, backend_of


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m tack", description="Tack's devices.")
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("info", help="list the devices, and say why any is missing")
    listing.add_argument("type", nargs="?", choices=DEVICE_TYPES, help="only those of this type")
    checking = commands.add_parser("check", help="compare a device with the reference interpreter")
    checking.add_argument("device", help="such as cpu, cuda or opencl:1")
    options = parser.parse_args(arguments)
    if options.command == "info":
        for paragraph in devices_of(options.type) if options.type else overview():
            print(paragraph, end="\n\n", flush=True)
        return 0
    try:
        device = tack.device(options.device)
    except (RuntimeError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(description(backend_of(device)), end="\n\n")
    return 0 if check_device(device) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
