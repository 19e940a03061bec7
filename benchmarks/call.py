"""Calls MODULE.FUNCTION with arguments in JSON, and prints its value in JSON on the last line."""

import json
import pkgutil
import sys

if __name__ == "__main__":
    value = pkgutil.resolve_name(":".join(sys.argv[1].rsplit(".", 1)))(**json.loads(sys.argv[2]))
    print(f"\n{json.dumps(value)}", flush=True)
