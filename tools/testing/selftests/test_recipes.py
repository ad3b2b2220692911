# SPDX-License-Identifier: GPL-2.0
"""The commands of Documentation/recipes.rst, as they stand there."""

import random
from typing import NamedTuple

import pytest

import manual

SIZE = 1 << 20
COMMANDS = manual.commands("recipes")


class Recipe(NamedTuple):
    path: str  # a command that prints what the client writes to, once that exists
    backing: str  # where the server keeps it
    # What systemd and udev would have done
    server_services: str = ""
    client_services: str = ""


RECIPES = {
    "nfs": Recipe(
        "touch /mnt/share/file && echo /mnt/share/file", "/srv/share/file",
        server_services="""
            modprobe nfsd
            mkdir -p /run/rpcbind /run/rpc_pipefs
            mount -t nfsd nfsd /proc/fs/nfsd
            mount -t rpc_pipefs pipefs /run/rpc_pipefs
            rpcbind
            nfsdcld --pipefsdir /run/rpc_pipefs
            rpc.mountd
            rpc.nfsd --grace-time 10
        """),
    "iser": Recipe(
        r"iscsiadm -m session -P 3 | sed -n 's|.*Attached scsi disk \(\w*\).*|/dev/\1|p'",
        "/srv/iser.img",
        client_services="""
            modprobe -a scsi_transport_iscsi sd_mod
            mkdir -p /run/lock/iscsi
            echo InitiatorName=iqn.2003-01.com.example:client >/etc/iscsi/initiatorname.iscsi
            iscsid
        """),
    "nvme": Recipe(r"nvme list | grep -o '^/dev/nvme\w*'", "/srv/nvme.img"),
}


def test_the_page_has_no_commands_but_those_that_are_run():
    assert set(COMMANDS) == {"addresses", *(
        f"{name}-{role}{undo}"
        for name in RECIPES for role in ("server", "client") for undo in ("", "-undo"))}


@pytest.mark.full
def test_each_recipe_carries_data_over_rdma_and_can_be_undone(pair):
    client, server = pair.client, pair.server

    def follow(guest, name):
        guest.run(COMMANDS["addresses"] + COMMANDS[name])

    for name, recipe in RECIPES.items():
        data = random.Random(name).randbytes(SIZE)
        (client.share / "files/in").write_bytes(data)
        server.run(recipe.server_services)
        client.run(recipe.client_services)
        follow(server, f"{name}-server")
        follow(client, f"{name}-client")

        before = client.model.counters()["rx_write_requests"]
        path = client.output(f"""
            until path=$({recipe.path}) && [[ -e $path ]] && : <"$path"; do
                sleep 0.2
            done 2>/dev/null
            dd if=/lab/files/in of=$path bs={SIZE} oflag=direct conv=nocreat,fsync status=none
            dd if=$path of=/lab/files/out bs={SIZE} count=1 iflag=direct status=none
            echo $path
        """)
        assert (client.share / "files/out").read_bytes() == data, name
        assert client.model.counters()["rx_write_requests"] > before, name

        follow(client, f"{name}-client-undo")
        client.run(f"[[ ! -e {path} ]]")
        follow(server, f"{name}-server-undo")
        server.run(f"head -c {SIZE} {recipe.backing} >/lab/files/out")
        assert (server.share / "files/out").read_bytes() == data, name

    assert server.output("exportfs; find /sys/kernel/config -name '*disk'") == ""
    pair.verify()
    pair.close()  # the services are still running
