"""A companion process that removes a folder once its parent has finished or died."""

import shutil
import sys

if __name__ == "__main__":
    try:
        print("ready", flush=True)
        sys.stdin.readline()
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
