# SPDX-License-Identifier: GPL-2.0
"""NFS over RDMA between two guests, for the demo and the tests."""

from dataclasses import dataclass

from .errors import LabError
from .guest import Guest

EXPORT = "/srv/nfs"
MOUNT = "/mnt/nfs"
PORT = 20049


def serve(guest: Guest) -> None:
    """Export what is mounted on EXPORT, or else a new tmpfs, unless already serving."""
    guest.run(f"""
        [ ! -e /run/nfs-serving ] || exit 0
        modprobe -a nfsd rpcrdma
        mkdir -p {EXPORT} /run/rpcbind /run/rpc_pipefs
        mountpoint -q {EXPORT} || mount -t tmpfs export {EXPORT}
        if [ ! -e /proc/fs/nfsd/threads ]; then
            mount -t nfsd nfsd /proc/fs/nfsd
            mount -t rpc_pipefs pipefs /run/rpc_pipefs
            rpcbind
            # With its records, nfsd knows that no client can reclaim, and needs no grace period.
            nfsdcld --pipefsdir /run/rpc_pipefs
            rpc.mountd
        fi
        exportfs -o rw,no_root_squash,insecure,no_subtree_check,fsid=0 '*:{EXPORT}'
        # A guest with little memory would default to RPCs of 128 KiB.
        echo 1048576 >/proc/fs/nfsd/max_block_size
        rpc.nfsd --rdma={PORT} --grace-time 10 8
        touch /run/nfs-serving
    """)


def stop(guest: Guest) -> None:
    guest.run(f"""
        [ -e /run/nfs-serving ] || exit 0
        rpc.nfsd 0
        exportfs -ua
        exportfs -f
        umount {EXPORT}
        rm /run/nfs-serving
    """)


def mount(guest: Guest, server: Guest, version: str, ipv6: bool = False) -> None:
    address, family = (f"[{server.address6}]", "6") if ipv6 else (server.address, "")
    options = f"vers={version},proto=rdma{family},port={PORT}"
    if version == "3":
        options, path = f"{options},nolock,mountproto=tcp{family}", EXPORT
    else:
        path = "/"
    guest.run(f"""
        modprobe -a nfsv{version[0]} rpcrdma
        mkdir -p {MOUNT}
        mount -t nfs -o {options},retry=0 '{address}:{path}' {MOUNT}
    """)


def unmount(guest: Guest) -> None:
    guest.run(f"umount {MOUNT}")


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
