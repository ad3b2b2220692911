# SPDX-License-Identifier: GPL-2.0
"""make module, make model-test, and the part of make docs that needs the model."""

import argparse
import sys
import tempfile
from pathlib import Path

from . import host, kernel
from .build import check_model, driver, model
from .errors import LabError


def main() -> int:
    parser = argparse.ArgumentParser(description="Build mana_ib.ko for a kernel of the lab.")
    parser.add_argument("--kernel", type=kernel.checked_name, default="stock")
    parser.add_argument("--check-model", action="store_true", help="test the model instead")
    parser.add_argument("--vectors", default="", metavar="FILE")
    parser.add_argument("--list-model-options", type=Path, metavar="FILE", help="for the manual")
    args = parser.parse_args()
    try:
        if args.check_model:
            return check_model(args.vectors)
        if args.list_model_options:
            with tempfile.TemporaryDirectory() as scratch:
                listing = host.run(model(Path(scratch)), "--list-options")
            args.list_model_options.write_text(listing)
            return 0
        print(driver(kernel.get(args.kernel)))
    except LabError as error:
        host.report(error)
        return 1
    except OSError as error:
        host.say(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
