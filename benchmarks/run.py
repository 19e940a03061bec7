"""Measures expkit beside its peers, and prints a Markdown table.

    python benchmarks/run.py DATA [ROW ...]

DATA holds flowers/ (train/ and val/, each with class folders of JPEGs), mnist/, banking77/ and
tinyshakespeare/. A ROW is a name, a pattern such as 'input-*', or one of default, extra, width
and all. The status is 1 if expkit itself failed; a missed target is only reported.
"""

import argparse
import fnmatch
import json
import sys
import time
from pathlib import Path

import table
from comparison import Comparison
from inputs import Inputs
from processes import ROOT, Failed
from rows import GROUPS, ROWS


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{group}: {' '.join(rows)}" for group, rows in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("rows", nargs="*", default=["default"], metavar="ROW")
    add("--repeats", type=int, default=3)
    add("--work", type=Path, default=ROOT / ".bench", help="keeps prepared inputs and results")
    add("--smoke", action="store_true", help="tiny sizes, once: checks the rows, measures nothing")
    arguments = parser.parse_intermixed_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    if arguments.repeats < 1:
        parser.error("--repeats takes 1 or more")
    chosen = {}
    for word in arguments.rows:
        names = GROUPS.get(word) or fnmatch.filter(ROWS, "*" if word == "all" else word)
        if not names:
            parser.error(f"there is no row {word}; the rows are {' '.join(ROWS)}")
        chosen |= {name: ROWS[name] for name in names}
    arguments.rows = chosen
    return arguments


def main():
    arguments = parse()
    smoke, results, broken = arguments.smoke, [], False
    repeats = 1 if smoke else arguments.repeats
    work = arguments.work.resolve() / ("smoke" if smoke else "full")
    work.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(arguments.data.resolve(), work, smoke)
    measured_on = table.setting() | {"repeats": repeats, "size": work.name}
    settings, saved = work / "tuned.json", work / time.strftime("results-%Y%m%d-%H%M%S.json")
    tuned = json.loads(settings.read_text()) if settings.exists() else {}
    for name, row in arguments.rows.items():
        began = time.monotonic()
        try:
            for comparison in row(inputs):
                comparison.run(repeats, tuned, tune=not smoke)
                results.append((name, comparison))
                broken |= any(it.failure and not it.peer for it in comparison.contenders)
        except Failed as error:
            results.append((name, Comparison("no input", "", [], left_out={"all": str(error)})))
            broken = True
        settings.write_text(json.dumps(tuned, indent=1))
        records = [table.record(*result) for result in results]
        saved.write_text(json.dumps({"measured_on": measured_on, "rows": records}, indent=1))
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(f"\n{table.markdown(results, measured_on)}\n\nSaved in {saved}")
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
