"""Print the tables of docs/measurements/validation.md and draw its figure. Fail if a value is out of tolerance."""

import argparse
import sys
from pathlib import Path

from benchmarks.validation import peers, published, scaling

TABLES = {
    "peers": peers.generate_rows,
    "besson": published.generate_besson_rows,
    "huang": published.generate_huang_rows,
    "scaling": scaling.generate_rows,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.validation", description=__doc__)
parser.add_argument("--only", choices=TABLES, help="print one table")
parser.add_argument("--figure", type=Path, default=Path("out/huang-scaling.png"), help="default: %(default)s")
options = parser.parse_args()

mismatch_count = 0
for name in [options.only] if options.only else TABLES:
    print(f"\n## {name}\n")
    for row_index, row in enumerate(TABLES[name]()):
        line = f"| {' | '.join(row)} |"
        mismatch_count += line.count("DIFFERS")
        print(line if row_index else f"{line}\n|{' --- |' * len(row)}", flush=True)
    if name == "scaling":
        options.figure.parent.mkdir(parents=True, exist_ok=True)
        scaling.plot_scaling().savefig(options.figure)
        print(f"\nSaved {options.figure}")
sys.exit(f"\n{mismatch_count} values differ by more than 10% and more than sampling error." if mismatch_count else 0)
