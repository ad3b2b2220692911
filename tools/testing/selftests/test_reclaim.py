# SPDX-License-Identifier: GPL-2.0
"""A connection fails while memory can only be freed by writing over that connection."""

import pytest

from manalab.consumers import MIB, Nfs, Nvme
from storage import await_true

pytestmark = [pytest.mark.full, pytest.mark.lab(memory=320, slub_debug=False)]

# No less than the memory: reclaim may give every page a swap slot before it writes any.
SIZE = 384 * MIB

# "swap" and "writeback" print a line for every round, until they are stopped.
LOADS = {
    "swap": """
        mkswap {path}
        swapon {path}
        free=$(awk '/MemAvailable/ {{ print $2 * 1024 }}' /proc/meminfo)
        exec python3 -IS -u -c '
import mmap, sys
pages = mmap.mmap(-1, int(sys.argv[1]) + (48 << 20), mmap.MAP_PRIVATE)
for turn in range(1, 256):
    for at in range(0, len(pages), 4096):
        assert pages[at] == turn - 1
        pages[at] = turn
        if turn > 1 and at % (4 << 20) == 0:
            print("round")
' $free
    """,
    "writeback": """
        # Leave little memory but the dirty pages.
        free=$(awk '/MemAvailable/ {{ print $2 }}' /proc/meminfo)
        mkdir /run/ballast
        mount -t ramfs ballast /run/ballast
        head -c $((free - 48 * 1024))k /dev/zero >/run/ballast/file
        echo 90 >/proc/sys/vm/dirty_ratio
        for ((at = 0; ; at = (at + 4) % 256)); do
            dd if=/dev/zero of={path} bs=1M seek=$at count=4 conv=notrunc status=none
            ((SECONDS < 15)) || echo round
        done 3<{path}
    """,
    # Under "swap", kswapd starts to write while free memory is still above the minimum
    # watermark, so an allocation on the way may succeed. This load raises the watermark above the
    # free memory before the first write, and then allocates, since only that starts reclaim.
    "swap_below_the_minimum": """
        mkswap {path}
        swapon {path}
        free=$(awk '/MemAvailable/ {{ print $2 * 1024 }}' /proc/meminfo)
        exec python3 -IS -c '
import pathlib, sys
pages = b"x" * (int(sys.argv[1]) - (48 << 20))
pathlib.Path("/proc/sys/vm/min_free_kbytes").write_text(str(80 << 10))
more = b"x" * (96 << 20)
' $free
    """,
}


def start(pair, kind, load):
    consumer = kind(pair.client, pair.server, SIZE)
    pair.server.run(f"mkdir -p {consumer.store}; mount --bind /var/tmp {consumer.store}")
    consumer.serve()
    pair.server.run(f"fallocate -l {SIZE} {consumer.backing}; chmod 600 {consumer.backing}")
    consumer.connect()
    return pair.client.start(LOADS[load].format(path=consumer.path))


@pytest.mark.parametrize("kind, load", [(Nvme, "swap"), (Nvme, "writeback"), (Nfs, "writeback")])
def test_io_under_memory_pressure_outlives_a_failed_qp(pair, kind, load):
    guest, job = pair.client, start(pair, kind, load)

    def advance():
        rounds = job.output.count("round") + 16
        await_true(guest, lambda: job.output.count("round") >= rounds or job.done(), load, 200)
        assert not job.done(), job.output

    advance()
    for _ in range(3):
        connections = guest.model.counters()["rc_qps_connected"]
        guest.model.command("qp-fatal rc")
        await_true(guest, lambda: guest.model.counters()["rc_qps_connected"] > connections,
                   "a new connection")
        advance()
    pair.close()


def test_swap_on_nvme_works_below_the_minimum_watermark(pair):
    """The manual advises this in place of swap on NFS, whose client must allocate MRs to write."""
    start(pair, Nvme, "swap_below_the_minimum").wait(timeout=200)
    pages = int(pair.client.output("awk '/^pswpout/ { print $2 }' /proc/vmstat"))
    assert pages * 4096 >= 48 * MIB
    assert pair.client.model.counters()["tx_bytes"] >= 48 * MIB
    pair.close()
