"""`python train.py ARGS` is `expkit train ARGS`."""

import sys

from expkit.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
