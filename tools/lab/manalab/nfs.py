# SPDX-License-Identifier: GPL-2.0
"""Where the lab mounts NFS, and the client's statistics of that mount."""

from dataclasses import dataclass

from .errors import LabError
from .guest import Guest

EXPORT = "/srv/nfs"
MOUNT = "/mnt/nfs"
PORT = 20049


@dataclass(frozen=True)
class Transport:
    """The client's account of the mount's RDMA transport."""

    connects: int
    read_chunks: int  # which the server fetches with RDMA READ
    write_chunks: int
    reply_chunks: int
    bytes_requested: int  # offered in write and reply chunks
    bytes_replied: int  # filled by the server
    failed_marshals: int
    bad_replies: int
    local_invalidations: int

    @staticmethod
    def parse(mountstats: str) -> "Transport":
        section = mountstats.partition(f" mounted on {MOUNT} ")[2].partition("\ndevice ")[0]
        for words in map(str.split, section.splitlines()):
            if words[:2] == ["xprt:", "rdma"]:
                # The positions are those of xprt_rdma_print_stats().
                return Transport(*(int(words[i]) for i in (4, 12, 13, 14, 15, 16, 20, 21, 26)))
        raise LabError(f"{MOUNT} is not mounted over RDMA")


def transport(guest: Guest) -> Transport:
    return Transport.parse(guest.output("cat /proc/self/mountstats"))
