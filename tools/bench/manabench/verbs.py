# SPDX-License-Identifier: GPL-2.0
"""The cost of single verbs, and how it scales."""

from .counts import Cost, is_locking
from .meter import Meter, Row
from .report import Report

# The vendor's unreleased kernel RC code, rebuilt for Linux 7.3.4 and run under this bench
VENDOR = {"rc_recv": 366, "rc_send": 574, "rc_read": 846, "rc_reg_send": 1116,
          "rc_recv_wc": 233, "rc_send_wc": 191, "nfs_io": 3823}
DATAGRAM = ("ud_send", "ud_recv", "ud_poll")
ROWS = (*DATAGRAM, *VENDOR, "rc_send_unsignaled", "rc_send_td")
SHARED_CQ = {"poll_1_qp": 1, "poll_1000_qps": 1000}

# Trampolines, which the kernel has patched into a plain jump or return.
_THUNKS = ("__x86_", "__pi___x86_", "its_")


def measure(meter: Meter, names: tuple[str, ...]) -> dict[str, Row]:
    return {name: meter.row("shared_cq", SHARED_CQ[name]) if name in SHARED_CQ else meter.row(name)
            for name in names}


def check_ours(report: Report, ours: dict[str, Row]) -> None:
    """The limits that need no run of the in-tree driver."""
    for name, baseline in VENDOR.items():
        report.at_most(f"{name} instructions", ours[name].cost.instructions, baseline // 2)

    io = ours["nfs_io"].cost
    report.at_most("nfs_io locks", io.locks, 9)
    # One for each of its two signaled posts, and one when the poller finds nothing to arm
    report.at_most("nfs_io atomics outside locks", io.atomics, 3)
    report.at_most("nfs_io doorbells", io.doorbells, 8)
    report.at_most("rc_reg_send doorbells, with its arm", ours["rc_reg_send"].cost.doorbells, 3)
    report.at_most("rc_send_td locks", ours["rc_send_td"].cost.locks, 0)
    report.at_most("rc_send_td atomics", ours["rc_send_td"].cost.atomics, 1)
    report.at_most("rc_send_unsignaled atomics", ours["rc_send_unsignaled"].cost.atomics, 0)
    report.at_most("rc_send_unsignaled doorbells", ours["rc_send_unsignaled"].cost.doorbells, 1)

    strays = {function for row in ours.values() for function in row.cost.callees
              if not is_locking(function) and not function.startswith(_THUNKS)}
    report.check("posting and polling call nothing but locks, so allocate nothing", not strays,
                 ", ".join(sorted(strays)))


def compare(report: Report, ours: dict[str, Row], in_tree: dict[str, Row]) -> None:
    for name, row in ours.items():
        cost = row.cost.instructions
        if name == "rc_send_td":
            locked = ours["rc_send"].cost
            cost += row.cost.lock_instructions
            baseline = locked.instructions + locked.lock_instructions
        else:
            baseline = (VENDOR.get(name.removesuffix("_unsignaled")) or
                        in_tree[name].cost.instructions)
        report.rows[name] = {"ours": round(cost, 1), "baseline": round(baseline, 1)}
        report.line("verbs", {
            "Row": name, "Ours": f"{cost:,.0f}", "Baseline": f"{baseline:,.0f}",
            "Locks": f"{row.cost.locks:.2g}", "Atomics": f"{row.cost.atomics:.2g}",
            "Doorbells": f"{row.cost.doorbells:.2g}", "icount": f"{row.ticks:,.0f}",
            "In-tree icount": f"{in_tree[name].ticks:,.0f}" if name in in_tree else ""})

    for name in DATAGRAM:
        report.at_most(f"{name} instructions", ours[name].cost.instructions,
                       in_tree[name].cost.instructions / 2)
    report.at_most("a completion among 1,000 QPs, over one alone",
                   ours["poll_1000_qps"].cost.instructions / ours["poll_1_qp"].cost.instructions,
                   1.1)


def check_tracepoints(report: Report, ours: dict[str, Row], untraced: dict[str, Row]) -> None:
    """One that is off is a no-op. The compiler also arranges the code around it differently."""
    def working(cost: Cost) -> float:
        return cost.instructions - cost.nops

    for name, row in untraced.items():
        report.line("tracepoints", {
            "Row": name, "With none": f"{row.cost.instructions:,.0f}",
            "No-ops": f"{ours[name].cost.nops - row.cost.nops:+.1f}",
            "Others": f"{working(ours[name].cost) - working(row.cost):+.1f}"})
    report.at_most("the dearest row with tracepoints off, over none at all, no-ops aside",
                   max(working(ours[name].cost) / working(row.cost)
                       for name, row in untraced.items()), 1.02)


def _check_flat(report: Report, meter: Meter, name: str, what: str,
                sizes: tuple[int, ...]) -> list[Row]:
    rows = [meter.row(name, size) for size in sizes]
    for size, row in zip(sizes, rows):
        report.figure(what.format(f"{size:,}"), row.ticks, "instructions")
    report.at_most(f"the dearest {name} row, over the smallest",
                   max(row.ticks for row in rows) / rows[0].ticks, 1.1)
    return rows


def check_scale(report: Report, meter: Meter) -> None:
    mapping = meter.row("map", 256).ticks
    report.figure("Mapping 256 separate pages", mapping, "instructions")
    report.at_most("mapping 256 separate pages", mapping, 8000)

    _check_flat(report, meter, "depth", "A SEND, posted and polled, at depth {}", (16, 256, 4096))
    _check_flat(report, meter, "invalidate", "A LOCAL_INV behind {} keyed requests",
                (500, 2000, 8000))
    polls = [row.longest for row in _check_flat(
        report, meter, "flush", "A flushed receive, with {} failed QPs on its CQ", (50, 200, 800))]
    report.figure("The longest poll of those", max(polls), "instructions")
    report.at_most("the longest poll with many failed QPs, over that with few",
                   max(polls) / polls[0], 1.1)
    report.figure("Polling, for each of 140 QPs with an unsignaled WRITE on a CQ of 16",
                  meter.row("crowd", 140).ticks, "instructions")


def check_stream(report: Report, meter: Meter, groups: int = 256) -> None:
    def ack_cqes() -> int:
        return int(meter.guest.model.counters()["cqe_armed"])

    before = ack_cqes()
    meter.row("stream", groups)
    report.at_most("CQEs for 64 requests of which one is signaled",
                   (ack_cqes() - before) / groups, 2)


def check_objects(report: Report, meter: Meter) -> None:
    # Pages that wait in the CPU's own list would not count as free.
    meter.guest.run("echo 1000000 >/proc/sys/vm/percpu_pagelist_high_fraction")
    for row, what, count in (("qps", "RC QP", 1000), ("mrs", "fast MR", 32768)):
        many, few = meter.row(row, count), meter.row(row, count // 8)
        report.figure(f"Memory for each {what}", many.memory, "bytes")
        report.figure(f"Of that, not free again after {count:,} are destroyed", many.kept, "bytes")
        report.at_most(f"share of the memory of {what}s that is kept", many.kept / many.memory, 0.1)
        report.figure(f"Each of {count:,} {what}s, created and destroyed",
                      many.cost.instructions, "instructions")
        report.at_most(f"instructions for each of {count} {what}s, over {count // 8}",
                       many.cost.instructions / few.cost.instructions, 1.1)
        # The clock also runs while the guest waits for the model, and so varies.
        report.at_most(f"guest time for each of {count} {what}s, over {count // 8}",
                       many.ticks / few.ticks, 3)
