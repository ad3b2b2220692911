# SPDX-License-Identifier: GPL-2.0
"""verified_io.py PATH EXPECTED PAUSE: writes and checks a disk or file of zeros until SIGTERM.

Each thread has its own part. It writes one range and compares another with a copy in
memory, so a read also checks writes made long before. An I/O error ends the thread
and is reported; wrong data fails the program. At the end the copy goes to EXPECTED.
A thread rests for PAUSE seconds after each round.
"""

import mmap
import os
import signal
import sys
import threading

THREADS = 4
PART = 256 << 10
SECTOR = 4 << 10
LENGTHS = (SECTOR, 8 << 10, 12 << 10, 32 << 10, 96 << 10)

copy = bytearray(THREADS * PART)
noise = os.urandom(2 * PART)
stop = threading.Event()


def say(text: str) -> None:
    os.write(1, f"{text}\n".encode())


def below(limit: int) -> int:
    return int.from_bytes(os.urandom(4)) % limit


def pick(base: int) -> tuple[int, int]:
    length = LENGTHS[below(len(LENGTHS))]
    start = base + below((PART - length) // SECTOR + 1) * SECTOR
    return start, start + length


def one_round(file: int, base: int, pages: memoryview) -> None:
    start, end = pick(base)
    buffer, source = pages[:end - start], below(PART)
    buffer[:] = copy[start:end] = noise[source:source + end - start]
    if os.pwrite(file, buffer, start) != len(buffer):
        raise OSError("short write")

    start, end = pick(base)
    buffer = pages[:end - start]
    if os.preadv(file, [buffer], start) != len(buffer):
        raise OSError("short read")
    if bytes(buffer) != copy[start:end]:
        say(f"wrong data in {end - start} bytes at {start}")
        os._exit(1)


def work(file: int, base: int, pause: float) -> None:
    pages = memoryview(mmap.mmap(-1, max(LENGTHS)))
    try:
        while not stop.wait(pause):
            one_round(file, base, pages)
            say("verified")
    except OSError as error:
        say(f"failed: {error}")


def main(path: str, expected: str, pause: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    file = os.open(path, os.O_RDWR | os.O_DIRECT)
    threads = [threading.Thread(target=work, args=(file, n * PART, float(pause)))
               for n in range(THREADS)]
    for thread in threads:
        thread.start()
    signal.sigwait([signal.SIGTERM])
    stop.set()
    for thread in threads:
        thread.join()
    with open(expected, "wb") as output:
        output.write(copy)


if __name__ == "__main__":
    main(*sys.argv[1:])
