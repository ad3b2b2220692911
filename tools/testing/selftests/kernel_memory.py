# SPDX-License-Identifier: GPL-2.0
"""Whether a guest's kernel holds more memory than it did.

The lab boots with slab debugging, so caches are not merged and their counts are exact.
"""

import re
import time
from collections.abc import Callable

from manalab import Guest

# Pages that are free, or that belong to something other than a driver
_ACCOUNTED = ("MemFree", "Buffers", "Cached", "AnonPages", "Slab", "KernelStack", "PageTables")
# Behind an IOMMU, each page of a ring also takes one object from each of these caches.
_WITH_A_MAPPED_PAGE = ("iommu_iova", "kmalloc-8", "kmalloc-96")
_CQES_PER_PAGE = 4096 // 64
# For NFSv4.1 and later, the stock server leaks a backchannel with each connection.
TIDY_NFS = "3"


def _pooled_pages(guest: Guest) -> int:
    """The rings of the CQs that the RDMA core shares out, and keeps until the device goes.

    It adds one if NVMe, reconnecting first, has taken room in the CQ that iSER had filled.
    """
    entries = re.findall(r"comm \[ib_core\]\s+drv_cq_id .* drv_ring_entries (\d+)",
                         guest.output("rdma -dd resource show cq"))
    return sum(map(int, entries)) // _CQES_PER_PAGE


def census(guest: Guest) -> dict[str, int]:
    """The objects in use in each slab cache, and the "pages" that were taken directly.

    The rings of the core's pool of CQs are counted apart, as "pooled CQ pages".
    """
    text = guest.output("""
        sync
        for _ in 1 2; do echo 3 >/proc/sys/vm/drop_caches; sleep 0.5; done
        echo 1 >/proc/sys/vm/stat_refresh
        cat /proc/{meminfo,zoneinfo,slabinfo}
    """)
    kib = {name: int(size) for name, size in re.findall(r"^(\w+): +(\d+) kB", text, re.M)}
    free_on_cpus = sum(map(int, re.findall(r"^ +count: +(\d+)", text, re.M)))
    slabs = {name: int(count) for name, count in re.findall(r"^(\S+) +(\d+) .*: tunables", text,
                                                            re.M)}
    # Freed vmalloc ranges are purged only in large batches. Live ones count as pages.
    del slabs["vmap_area"]
    # The NFS server keeps its reply to each WRITE for two minutes, in case that is repeated.
    slabs["kmalloc-128"] -= slabs.pop("nfsd_cacherep", 0)
    taken = kib["MemTotal"] - sum(kib[name] for name in _ACCOUNTED)
    pooled = _pooled_pages(guest)
    if guest.config.iommu:
        for name in _WITH_A_MAPPED_PAGE:
            slabs[name] -= pooled
    return {**slabs, "pages": taken // 4 - free_on_cpus - pooled, "pooled CQ pages": pooled}


def census_of_mappings(guest: Guest) -> dict[str, int]:
    """As census(), but it counts the pages that the IOMMU maps, and not its address ranges.

    The kernel caches up to 762 freed ranges of each size, which is what a removal leaves.
    The count is the difference of two tracepoints, and starts at the first call.
    """
    # First, because the first call makes the histograms, which take 16,000 objects.
    mapped, unmapped = (sum(map(int, re.findall(r"size: +(\d+)", guest.output(f"""
        cd /sys/kernel/debug/tracing/events/iommu/{event}
        grep -q ^hist trigger || echo hist:keys=common_type:vals={field} >trigger
        grep hitcount: hist || :
    """)))) for event, field in (("map", "size"), ("unmap", "unmapped_size")))
    counts = census(guest)
    del counts["iommu_iova"]
    return {**counts, "mapped pages": (mapped - unmapped) // 4096 - counts["pooled CQ pages"]}


def assert_flat(guest: Guest, before: dict[str, int], limit: int,
                count_all: Callable[[Guest], dict[str, int]] = census) -> dict[str, int]:
    """No count has grown by `limit`. Returns the growth in pages, and in the worst cache."""
    # A closed connection's identifiers linger in the connection manager's time-wait state.
    deadline = time.monotonic() + 30
    while True:
        growth = {name: count - before.get(name, 0) for name, count in count_all(guest).items()}
        grown = {name: count for name, count in growth.items() if count >= limit}
        if not grown:
            pages = growth.pop("pages")
            worst = max(growth, key=growth.__getitem__)
            return {"pages": pages, worst: growth[worst]}
        assert time.monotonic() < deadline, f"the {guest.name} has more of {grown}"


def assert_kmemleak_finds_nothing(guest: Guest) -> None:
    # kmemleak reports an object once it is five seconds old, and the same in two scans.
    leaks = guest.output("""
        grep -q 'debug_locks: *1' /proc/lockdep_stats
        sleep 5
        for _ in 1 2; do echo scan >/sys/kernel/debug/kmemleak; done
        cat /sys/kernel/debug/kmemleak
    """)
    assert not leaks, leaks
