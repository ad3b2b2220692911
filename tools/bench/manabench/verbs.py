# SPDX-License-Identifier: GPL-2.0
"""The cost of single verbs, and how it scales."""

from .counts import Cost, is_locking
from .meter import Meter, Row
from .report import Report

# The vendor's unreleased kernel RC code, counted in user space without a distribution's
# hardening. For nfs_io, less the RDMA core's page walk.
VENDOR = {"rc_recv": 358, "rc_send": 528, "rc_read": 809, "rc_reg_send": 1039,
          "rc_recv_wc": 198, "rc_send_wc": 177, "nfs_io": 3537}
DATAGRAM = ("ud_send", "ud_recv", "ud_poll")
ROWS = (*DATAGRAM, *VENDOR, "rc_send_td")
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
    report.at_most("nfs_io atomics outside locks", io.atomics, 0)
    report.at_most("nfs_io doorbells", io.doorbells, 8)
    report.at_most("rc_reg_send doorbells", ours["rc_reg_send"].cost.doorbells, 2)
    report.at_most("rc_send_td locks and atomics",
                   ours["rc_send_td"].cost.locks + ours["rc_send_td"].cost.atomics, 0)

    strays = {function for row in ours.values() for function in row.cost.callees
              if not is_locking(function) and not function.startswith(_THUNKS)}
    report.check("posting and polling call nothing but locks, so allocate nothing", not strays,
                 ", ".join(sorted(strays)))


def compare(report: Report, ours: dict[str, Row], in_tree: dict[str, Row]) -> None:
    for name, row in ours.items():
        if name == "rc_send_td":
            locked = ours["rc_send"].cost
            report.row(name, row, locked.instructions + locked.lock_instructions,
                       row.cost.instructions + row.cost.lock_instructions)
        else:
            report.row(name, row, VENDOR.get(name) or in_tree[name].cost.instructions,
                       row.cost.instructions, in_tree.get(name))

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
        report.tracing(name, row.cost.instructions, ours[name].cost.nops - row.cost.nops,
                       working(ours[name].cost) - working(row.cost))
    report.at_most("the dearest row with tracepoints off, over none at all, no-ops aside",
                   max(working(ours[name].cost) / working(row.cost)
                       for name, row in untraced.items()), 1.02)


def check_depth(report: Report, meter: Meter) -> None:
    costs = {depth: meter.row("depth", depth).cost.instructions for depth in (16, 256, 4096)}
    for depth, cost in costs.items():
        report.figure(f"a SEND posted and polled at depth {depth}", cost, "instructions")
    report.at_most("the dearest depth, over the cheapest",
                   max(costs.values()) / min(costs.values()), 1.1)


def check_stream(report: Report, meter: Meter, groups: int = 256) -> None:
    def answers() -> int:
        return int(meter.guest.model.counters()["cqe_armed"])

    before = answers()
    meter.row("stream", groups)
    report.at_most("CQEs for 64 requests of which one is signaled",
                   (answers() - before) / groups, 2)


def check_objects(report: Report, meter: Meter) -> None:
    # Pages that wait in the CPU's own list would not count as free.
    meter.guest.run("echo 1000000 >/proc/sys/vm/percpu_pagelist_high_fraction")
    for row, what, count in (("qps", "RC QP", 1000), ("mrs", "fast MR", 32768)):
        # The large run goes first: DMA pools keep their pages for the next.
        many, few = meter.row(row, count), meter.row(row, count // 8)
        report.figure(f"memory for each {what}", many.memory, "bytes")
        report.figure(f"each of {count} {what}s created and destroyed", many.cost.instructions,
                      "instructions")
        report.at_most(f"instructions for each of {count} {what}s, over {count // 8}",
                       many.cost.instructions / few.cost.instructions, 1.1)
        # The clock also runs while the guest waits for the model, and so varies.
        report.at_most(f"guest time for each of {count} {what}s, over {count // 8}",
                       many.ticks / few.ticks, 3)
