# SPDX-License-Identifier: GPL-2.0
"""The kernel's NFS client and server over our module."""

import hashlib
import random
import re
import shutil

import pytest

from manalab import nfs
from manalab.consumers import Nfs

KIB = 1 << 10
MIB = 1 << 20


class Mount(Nfs):
    """Whole directories of files"""

    def stage(self, sizes):
        """Put random files in the client's /lab/files/in, and return their digests."""
        directory = self.initiator.share / "files/in"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        for number, size in enumerate(sizes):
            data = random.Random(f"{number} {size}").randbytes(size)
            (directory / f"{number}-{size}").write_bytes(data)
        return digests(directory)

    def on_server(self):
        return fetch(self.target, nfs.EXPORT)

    def read_back(self):
        self.initiator.run("sync; echo 1 >/proc/sys/vm/drop_caches")
        return fetch(self.initiator, nfs.MOUNT)

    def assert_healthy(self):
        transport = nfs.transport(self.initiator)
        # Failed marshals are normal: the client counts one whenever its pool of MRs must grow.
        assert (transport.connects, transport.bad_replies) == (1, 0)
        return transport


def digests(directory):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest()
            for path in directory.iterdir()}


def fetch(guest, directory):
    """Digest a guest's files on the host, whose CPU is not emulated."""
    guest.run(f"cp -r {directory} /lab/files/out")
    result = digests(guest.share / "files/out")
    shutil.rmtree(guest.share / "files/out")
    return result


@pytest.fixture(params=["3", "4.2"], ids=["v3", "v4.2"])
def mount(request, ends):
    mount = Mount(*ends, version=request.param)
    mount.export()
    mount.connect()
    yield mount
    if ends.active.running:
        ends.active.run(f"rm -f {nfs.MOUNT}/*; umount {nfs.MOUNT}")


def test_files_from_one_byte_to_16_mib_arrive_intact(mount):
    sizes = [1, 2, 3, 511, 1023, 1024, 1025, 4 * KIB - 1, 4 * KIB, 4 * KIB + 1, 64 * KIB + 1,
             MIB - 1, MIB + 1, 16 * MIB]
    written = mount.stage(sizes)
    mount.initiator.run(f"cp /lab/files/in/* {nfs.MOUNT}")
    assert mount.on_server() == written
    assert mount.read_back() == written

    transport = mount.assert_healthy()
    assert transport.bytes_replied >= 18 * MIB
    assert transport.read_chunks >= 18


def test_unaligned_direct_io_touches_only_its_own_bytes(mount):
    mount.initiator.run("python3 -IS $CHECKOUT/tools/testing/selftests/guest/direct_io.py "
                        f"{nfs.MOUNT}/file /lab/files/expected")
    expected = (mount.initiator.share / "files/expected").read_bytes()
    assert mount.on_server() == {"file": hashlib.sha256(expected).hexdigest()}
    mount.assert_healthy()


def test_eight_writers_at_once_keep_their_data_apart(mount):
    written = mount.stage([256 * KIB + 1001 * writer for writer in range(8)])
    mount.initiator.run(f"""
        cd /lab/files/in
        for file in *; do
            dd if="$file" of={nfs.MOUNT}/"$file" bs=32k oflag=direct status=none &
            writers+=($!)
        done
        for writer in "${{writers[@]}}"; do wait "$writer"; done
    """)
    assert mount.on_server() == written
    assert mount.read_back() == written
    mount.assert_healthy()


@pytest.mark.parametrize("peer", [pytest.param(peer, marks=pytest.mark.lab(peer=peer))
                                  for peer in ("mana", "rxe")])
def test_keys_are_invalidated_both_locally_and_by_the_server(pair, peer):
    mount = Mount(pair.client, pair.server)
    mount.export()
    mount.connect()
    before = pair.client.model.counters()
    # The server can invalidate an RPC's key only if it has just one. A WRITE has one; a
    # READ of an odd length has a second, for its padding.
    pair.client.run(f"""
        dd if=/dev/zero of={nfs.MOUNT}/file bs=16k count=10 oflag=direct
        dd if={nfs.MOUNT}/file of=/dev/null bs=16001 count=10 iflag=direct
        rm {nfs.MOUNT}/file
    """)
    after = pair.client.model.counters()
    assert after["remote_inv"] - before["remote_inv"] >= 10
    assert after["local_inv"] - before["local_inv"] >= 10
    assert mount.assert_healthy().local_invalidations >= 10
    mount.disconnect()


def test_module_unloads_without_a_trace_and_works_again(pair, ends):
    mount = Mount(*ends)
    adapters = [guest for guest in pair.guests if guest.config.device == "mana"]

    def round_trip():
        mount.export()
        mount.connect()
        written = mount.stage([100 * KIB])
        mount.initiator.run(f"cp /lab/files/in/* {nfs.MOUNT}")
        assert mount.read_back() == written
        mount.initiator.run(f"rm {nfs.MOUNT}/*; umount {nfs.MOUNT}")

    round_trip()
    mount.stop()
    Mount(mount.target, mount.initiator).stop()
    for guest in adapters:
        assert guest.model.objects() != guest.ethernet_objects
        guest.run("rmmod mana_ib")
        assert guest.model.objects() == guest.ethernet_objects
        guest.run("modprobe mana_ib; wait-rdma")
    round_trip()


@pytest.mark.full
@pytest.mark.lab(whole_frames=True)
@pytest.mark.parametrize("version", ["3", "4.1"])
def test_nfstest_finds_the_protocol_on_the_wire_correct(pair, version, record_property):
    capture = pair.client.share / "files/link.pcap"
    if not capture.exists():
        capture.hardlink_to(pair.directory / "link.pcap")
    mount = Mount(pair.client, pair.server)
    mount.export()
    output = pair.client.run(f"""
        modprobe -a nfsv3 nfsv4 rpcrdma
        python3 $CHECKOUT/tools/testing/selftests/guest/nfstest_rdma.py /lab/files/link.pcap \\
            --server $PEER --export {nfs.EXPORT if version == "3" else "/"} --sudo env \\
            --nfsversion {version} --mtopts hard,nolock --large-filesize 256k --verbose none
    """, check=False, timeout=1200).output
    mount.stop()
    passed, failed = map(int, re.findall(r"\((\d+) passed, (\d+) failed", output)[-1])
    record_property("checks", passed)
    assert passed and not failed, output
