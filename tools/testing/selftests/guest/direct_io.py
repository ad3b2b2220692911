# SPDX-License-Identifier: GPL-2.0
"""direct_io.py FILE EXPECTED: O_DIRECT at odd offsets, lengths and buffer addresses.

Checks each read against a copy in memory, and saves that copy as EXPECTED.
"""

import mmap
import os
import random
import sys

SIZE = 2 << 20
# Either side of the inline threshold, of a page, and of the largest RPC.
LENGTHS = (1, 3, 511, 1025, 4095, 4097, 8191, 65537, 300001, (1 << 20) + 1)


def main(path: str, expected: str) -> None:
    rng = random.Random(1)
    copy = bytearray(SIZE)
    pages = memoryview(mmap.mmap(-1, SIZE))
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_DIRECT)
    os.ftruncate(file, SIZE)

    for length in LENGTHS:
        offset = rng.randrange(1, SIZE - length - 8, 2)
        start = rng.randrange(1, mmap.PAGESIZE, 2)
        buffer = pages[start:start + length]
        buffer[:] = copy[offset:offset + length] = rng.randbytes(length)
        if os.pwrite(file, buffer, offset) != length:
            sys.exit(f"short write of {length} bytes at {offset}")

        # One byte more at each end, into a buffer with a guard on each side.
        start = rng.randrange(1, mmap.PAGESIZE, 2)
        guarded = pages[start - 1:start + length + 3]
        guarded[:] = b"\xa5" * len(guarded)
        count = os.preadv(file, [guarded[1:-1]], offset - 1)
        wanted = b"\xa5" + copy[offset - 1:offset + length + 1] + b"\xa5"
        if count != length + 2 or bytes(guarded) != wanted:
            sys.exit(f"wrong data in a read of {length + 2} bytes at {offset - 1}")

    os.close(file)
    with open(expected, "wb") as output:
        output.write(copy)


if __name__ == "__main__":
    main(*sys.argv[1:])
