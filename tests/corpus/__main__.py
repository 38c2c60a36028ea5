"""Compile a recorded corpus."""

import argparse
import importlib
import itertools
import multiprocessing
import pkgutil
import sys
from pathlib import Path

import pytest

from corpus import compilers
from corpus.batches import compile_all
from corpus.entries import read_entries, with_few_variants
from tack.backends.cpu.cores import usable_cores

COMPILERS = [module.name for module in pkgutil.iter_modules(compilers.__path__)]
_SHOWN = 3000  # Characters of a compiler's log.


def main():
    parser = argparse.ArgumentParser(prog="python -m corpus", description=__doc__)
    parser.add_argument("folder", type=Path, help="what TACK_TEST_CORPUS named")
    parser.add_argument("--compiler", action="append", choices=COMPILERS, help="default: all")
    parser.add_argument("-k", default="", help="only the tests with this in their names")
    parser.add_argument("--limit", type=int, help="only so many kernels, from all over the suite")
    parser.add_argument("--variants", type=int, default=2, help="of each of Tack's own kernels")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    options = parser.parse_args()
    if not any(options.folder.glob("*.kernel")):
        parser.error(f"{options.folder} has no kernels")

    targets, passed, failed, skipped = [], 0, 0, 0
    for name in options.compiler or COMPILERS:
        try:
            targets += importlib.import_module(f"corpus.compilers.{name}").targets()
        except pytest.skip.Exception as reason:
            print(f"{name}: skipped: {reason}")
            skipped += 1
        except pytest.fail.Exception as reason:
            print(f"{name}: FAILED: {reason}")
            failed += 1

    multiprocessing.set_forkserver_preload(["pytest", "tack", "corpus.batches"])
    entries = with_few_variants(read_entries(options.folder, options.k), options.variants)
    entries = itertools.islice(entries, options.limit)
    for name, outcome in compile_all(entries, targets, jobs=options.jobs).items():
        for number, refusal in enumerate(outcome.refusals):
            path = options.folder / f"refused-{name}-{number}.txt"
            path.write_text(refusal.source)
            print(f"{name}: FAILED: {refusal.origin}\n{refusal.problem[:_SHOWN]}\nSource: {path}\n")
        counts = outcome.counts
        has_failed = bool(outcome.refusals) or not counts["distinct"]  # None would prove nothing.
        print(
            f"{name}: {'FAILED' if has_failed else 'compiled'} {counts['distinct']} kernels "
            f"in {len(outcome.seconds)} calls and {sum(outcome.seconds):.0f} s of CPU, "
            f"besides {counts['repeated']} repeats and {counts['unsupported']} that it cannot run"
        )
        failed += has_failed
        passed += not has_failed
    print(f"targets: {passed} passed, {failed} failed, {skipped} skipped")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
