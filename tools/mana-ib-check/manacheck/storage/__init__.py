# SPDX-License-Identifier: GPL-2.0
"""The storage that this machine has, as each consumer itself reports it.

Nothing here may open or stat a mount point, a disk or a path that the operator chose: any of them
can block for ever.
"""

from ..report import Problem

# health.py replaces these two with the cause, if that is on this machine.
NOT_CONNECTED = Problem(
    "not_connected", "It is not connected: its server does not answer, or refuses it.",
    "It goes on trying, and the kernel log has its errors. Run \"mana-ib-check --health\" on the "
    "server; \"mana-ib-check --peer\" tests the path for RoCE.")
STATE_UNKNOWN = Problem(
    "state_unknown", "Its state cannot be read from here.",
    "Run this in the host's namespaces, with the rdma command of iproute2 installed.", "unknown")
