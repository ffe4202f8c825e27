"""Measure the tables of docs/performance.md, and print them as Markdown. The machine must be otherwise idle."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import cv2

from research.evaluation.markdown import show
from research.timing.commands import commands, peers, scaling
from research.timing.library import decoding, photos, video


def main() -> None:
    tables = {table.__name__: table for table in (peers, commands, scaling, video, photos, decoding)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("sets", type=Path, help="the labelled sets, with the peer's `models` folder beside them")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        show(tables[args.table](args.sets, Path(scratch)))


if __name__ == "__main__":
    main()
