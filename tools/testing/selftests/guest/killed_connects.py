# SPDX-License-Identifier: GPL-2.0
"""killed_connects.py OPTIONS COUNT: kills that many NVMe connects half way.

After each it connects until that works, and prints the seconds that this took.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path


def connect(options: str, limit: float = 0) -> float:
    """Returns the time at which it had succeeded, or 0. It leaves no controller."""
    pid = os.fork()
    if not pid:
        try:
            os.write(os.open("/dev/nvme-fabrics", os.O_RDWR), options.encode())
        except OSError:
            os._exit(1)
        os._exit(0)
    if limit:
        time.sleep(limit)
        os.kill(pid, signal.SIGKILL)
    end = 0 if os.waitpid(pid, 0)[1] else time.monotonic()
    for control in Path("/sys/class/nvme").glob("*/delete_controller"):
        control.write_text("1")
    return end


def seconds_to_connect(options: str) -> float:
    start = time.monotonic()
    while not (end := connect(options)):
        time.sleep(1)
    return end - start


def main(options: str, count: str) -> None:
    chance = random.Random(1)
    whole = seconds_to_connect(options)
    for _ in range(int(count)):
        connect(options, chance.uniform(0.05, 0.6) * whole)
        print(f"{seconds_to_connect(options):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
