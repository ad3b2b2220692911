# SPDX-License-Identifier: GPL-2.0
"""The kernel's storage protocols between two guests, for the demo and the tests.

Each serves one file of the target, and shows it to the initiator as a disk or a file.
"""

from abc import ABC, abstractmethod

from . import build, nfs
from .errors import LabError
from .guest import Guest

MIB = 1 << 20
_LIO = "/sys/kernel/config/target"
_NVMET = "/sys/kernel/config/nvmet"


class Consumer(ABC):
    name: str
    store: str  # the target's directory: a new tmpfs, unless something is mounted there
    transport = "rdma"  # NFS, iSER and NVMe also take "tcp"
    stock_timers = False  # otherwise iSER waits longer for its target, and NVMe retries sooner

    def __init__(self, initiator: Guest, target: Guest, size: int = 8 * MIB) -> None:
        self.initiator = initiator
        self.target = target
        self.size = size
        self.backing = f"{self.store}/data"
        self.path = ""  # what the initiator reads and writes, once connected

    @abstractmethod
    def serve(self) -> None:
        """Start the target."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the target, and unmount its store."""

    @abstractmethod
    def connect(self) -> None:
        """Log in over RDMA, and set `path`."""

    @abstractmethod
    def disconnect(self) -> None:
        """Log out."""

    def write(self, data: bytes) -> None:
        (self.initiator.share / f"files/{self.name}.in").write_bytes(data)
        self.initiator.run(f"dd if=/lab/files/{self.name}.in of={self.path} bs=1M "
                           "oflag=direct conv=notrunc,nocreat,fsync", timeout=600)

    def read(self, length: int) -> bytes:
        """The first bytes, as the initiator gets them past its cache."""
        return self._fetch(self.initiator, f"if={self.path} iflag=direct", length)

    def stored(self, length: int) -> bytes:
        """The first bytes, as the target holds them."""
        return self._fetch(self.target, f"if={self.backing}", length)

    def _fetch(self, guest: Guest, source: str, length: int) -> bytes:
        guest.run(f"dd {source} of=/lab/files/{self.name}.out bs=1M count={length}B", timeout=600)
        return (guest.share / f"files/{self.name}.out").read_bytes()

    def _make_store(self) -> str:
        return f"""
            mkdir -p {self.store}
            mountpoint -q {self.store} || mount -t tmpfs store {self.store}
            truncate -s {self.size} {self.backing}
        """

    def _log_in(self, script: str, disks: str) -> None:
        """Run `script`, and wait for the disk whose sysfs directory matches `disks`."""
        output = self.initiator.output(f"""
            {script}
            for _ in {{1..300}}; do
                for disk in {disks}; do
                    if [[ -b /dev/${{disk##*/}} ]] && : <"/dev/${{disk##*/}}"; then
                        echo "/dev/${{disk##*/}}"
                        exit 0
                    fi
                done
                sleep 0.1
            done
        """)
        self.path = output.rpartition("\n")[2]
        if not self.path.startswith("/dev/") or " " in self.path:
            raise LabError(f"no {self.name} disk appeared on the {self.initiator.name}", output)


class Nfs(Consumer):
    name = "nfs"
    store = nfs.EXPORT

    def __init__(self, initiator: Guest, target: Guest, size: int = 8 * MIB,
                 version: str = "4.2", connections: int = 1) -> None:
        super().__init__(initiator, target, size)
        self.version = version
        self.connections = connections

    def export(self) -> None:
        """Export what is mounted on the store, or else a new tmpfs, unless already serving."""
        self.target.run(f"""
            [ ! -e /run/nfs-serving ] || exit 0
            modprobe -a nfsd rpcrdma
            mkdir -p {self.store} /run/rpcbind /run/rpc_pipefs
            mountpoint -q {self.store} || mount -t tmpfs export {self.store}
            if [ ! -e /proc/fs/nfsd/threads ]; then
                mount -t nfsd nfsd /proc/fs/nfsd
                mount -t rpc_pipefs pipefs /run/rpc_pipefs
                rpcbind
                # Its records show nfsd that no client can reclaim, so there is no grace period.
                nfsdcld --pipefsdir /run/rpc_pipefs
                rpc.mountd
            fi
            exportfs -o rw,no_root_squash,insecure,no_subtree_check,fsid=0 '*:{self.store}'
            # A guest with little memory would default to RPCs of 128 KiB.
            echo 1048576 >/proc/fs/nfsd/max_block_size
            rpc.nfsd --rdma={nfs.PORT} --grace-time 10 8
            touch /run/nfs-serving
        """)

    def serve(self) -> None:
        self.export()
        self.target.run(self._make_store())

    def stop(self) -> None:
        self.target.run(f"""
            [ -e /run/nfs-serving ] || exit 0
            rpc.nfsd 0
            exportfs -ua
            exportfs -f
            umount {self.store}
            rm /run/nfs-serving
        """)

    def connect(self, ipv6: bool = False, namespace: str = "") -> None:
        address, family = (f"[{self.target.address6}]", "6") if ipv6 else (self.target.address, "")
        port = nfs.PORT if self.transport == "rdma" else 2049
        options, path = f"vers={self.version},proto={self.transport}{family},port={port}", "/"
        if self.version == "3":
            options, path = f"{options},nolock,mountproto=tcp{family}", self.store
        if self.connections > 1:
            options += f",nconnect={self.connections}"
        enter = ""
        if namespace:
            enter = f"nsenter --net=/run/netns/{namespace} "
            # Otherwise a container's mount fails I/O while it has no route, even if it is hard.
            options += ",fatal_neterrors=none"
        self.initiator.run(f"""
            modprobe -a nfsv{self.version[0]} rpcrdma
            mkdir -p {nfs.MOUNT}
            {enter}mount -t nfs -o {options},retry=0 '{address}:{path}' {nfs.MOUNT}
        """)
        self.path = f"{nfs.MOUNT}/data"

    def disconnect(self) -> None:
        self.initiator.run(f"umount {nfs.MOUNT}")


class _Scsi(Consumer):
    """The part that iSER and SRP share: a logical unit of the kernel's SCSI target."""

    def _make_unit(self) -> str:
        """Leaves the unit's directory in $unit."""
        return f"""
            {self._make_store()}
            modprobe target_core_file
            unit={_LIO}/core/fileio_0/{self.name}
            mkdir -p $unit
            echo fd_dev_name={self.backing},fd_dev_size={self.size} >$unit/control
            echo {self.name} >$unit/wwn/vpd_unit_serial
            echo 1 >$unit/enable
        """

    def _remove_unit(self) -> str:
        return f"rmdir {_LIO}/core/fileio_0/{self.name}; umount {self.store}"


class Iser(_Scsi):
    name = "iser"
    store = "/srv/iser"
    _IQN = "iqn.2003-01.com.example:target"
    _GROUP = f"{_LIO}/iscsi/{_IQN}/tpgt_1"
    # A listener that is bound to an address would die with its RDMA device.
    _portal = "0.0.0.0:3260"

    @property
    def _driver(self) -> str:
        return "iser" if self.transport == "rdma" else "tcp"

    @property
    def _node(self) -> str:
        interface = "iser" if self.transport == "rdma" else "default"
        return f"iscsiadm -m node -T {self._IQN} -p {self.target.address}:3260 -I {interface}"

    @property
    def _initiator_iqn(self) -> str:
        return f"iqn.2003-01.com.example:{self.initiator.name}"

    def serve(self) -> None:
        """With an ACL, as in the recipe. With a generated one, removing the LUN can oops."""
        self.target.run(f"""
            {self._make_unit()}
            modprobe ib_isert
            acl={self._GROUP}/acls/{self._initiator_iqn}
            mkdir -p {self._GROUP}/{{lun/lun_0,np/{self._portal}}} $acl/lun_0
            cd {self._GROUP}
            ln -s $unit lun/lun_0/unit
            ln -s $PWD/lun/lun_0 $acl/lun_0/unit
            [[ {self._driver} == tcp ]] || echo 1 >np/{self._portal}/iser
            echo 0 >attrib/authentication
            echo 1 >enable
        """)

    def stop(self) -> None:
        # The initiator's logout returns before the target has finished with it.
        self.target.run(f"""
            acl={self._GROUP}/acls/{self._initiator_iqn}
            while grep -q ^InitiatorName $acl/info; do sleep 0.1; done
            echo 0 >{self._GROUP}/enable
            rm $acl/lun_0/unit {self._GROUP}/lun/lun_0/unit
            rmdir $acl/lun_0 $acl
            rmdir {self._GROUP}/{{np/{self._portal},lun/lun_0,}} {_LIO}/iscsi/{self._IQN}
            {self._remove_unit()}
        """)

    def drop_sessions(self) -> None:
        """The target disconnects its initiators, and lets them log in again."""
        self.target.run(f"echo 0 >{self._GROUP}/enable; echo 1 >{self._GROUP}/enable")

    def start_daemon(self) -> None:
        patience = 120 if self.stock_timers else 600
        self.initiator.run(f"""
            if [[ ! -e /run/iscsid.pid ]]; then
                modprobe -a ib_iser sd_mod
                mkdir -p /run/lock/iscsi
                echo InitiatorName={self._initiator_iqn} >/etc/iscsi/initiatorname.iscsi
                iscsid
            fi
            # A portal has one record, which a new one replaces.
            if [[ ! -e /run/iscsi-{self._driver} ]]; then
                rm -f /run/iscsi-{{iser,tcp}}
                [[ {self._driver} == iser ]] || modprobe iscsi_tcp
                {self._node} -o new
                {self._node} -o update -n node.session.timeo.replacement_timeout -v {patience} \
                    -n 'node.conn[0].timeo.login_timeout' -v {15 * self.initiator.kernel.slowdown}
                : >/run/iscsi-{self._driver}
            fi
        """)

    def connect(self) -> None:
        self.start_daemon()
        self._log_in(f"""
            {self._node} --login
            [[ $(iscsiadm -m session) == {self._driver}:* ]]
        """, "/sys/class/iscsi_session/*/device/target*/*/block/*")

    def disconnect(self) -> None:
        self.initiator.run(f"{self._node} --logout")


class Srp(_Scsi):
    name = "srp"
    store = "/srv/srp"
    _PORT = 5555
    # The target names its port, and each initiator, by GIDs that their devices report.
    _GID = "tr -d : </sys/class/infiniband/$RDMA_DEV/ports/1/gids/0"

    def _paths(self) -> str:
        initiator = self.initiator.output(self._GID)[16:]
        return (f"group={_LIO}/srpt/0x$({self._GID})/tpgt_1; "
                f"acl=$group/acls/0x{initiator:0>32}")

    def serve(self) -> None:
        self.target.run(f"""
            {self._make_unit()}
            modprobe ib_srpt
            {self._paths()}
            mkdir -p {_LIO}/srpt
            echo {self._PORT} >{_LIO}/srpt/discovery_auth/rdma_cm_port
            mkdir -p $group/lun/lun_0 $acl/lun_0
            ln -s $unit $group/lun/lun_0/unit
            ln -s $group/lun/lun_0 $acl/lun_0/unit
            echo 1 >$group/enable
        """)

    def stop(self) -> None:
        self.target.run(f"""
            {self._paths()}
            echo 0 >$group/enable
            rm $acl/lun_0/unit $group/lun/lun_0/unit
            rmdir $acl/lun_0 $acl $group/lun/lun_0 $group ${{group%/*}}
            echo 0 >{_LIO}/srpt/discovery_auth/rdma_cm_port
            {self._remove_unit()}
        """)

    def connect(self) -> None:
        service = self.target.output("cat /sys/module/ib_srpt/parameters/srpt_service_guid")[2:]
        self._log_in(f"""
            modprobe -a ib_srp sd_mod
            echo id_ext={service},ioc_guid={service},dest={self.target.address}:{self._PORT} \\
                >/sys/class/infiniband_srp/srp-$RDMA_DEV-1/add_target
        """, "/sys/class/srp_remote_ports/*/device/../target*/*/block/*")

    def disconnect(self) -> None:
        self.initiator.run("""
            port=$(echo /sys/class/srp_remote_ports/*)
            echo 1 >$port/delete
            while [[ -e $port ]]; do sleep 0.1; done
        """)


class Nvme(Consumer):
    name = "nvme"
    store = "/srv/nvme"
    NQN = "nqn.2014-08.com.example:target"
    _SUBSYSTEM = f"{_NVMET}/subsystems/{NQN}"

    io_queues = 0  # one for each CPU

    @property
    def connect_command(self) -> str:
        return (f"nvme connect -t {self.transport} -a {self.target.address} -s 4420 "
                f"-n {self.NQN}{"" if self.stock_timers else " --reconnect-delay=1"}"
                + (f" --nr-io-queues={self.io_queues}" if self.io_queues else ""))

    def serve(self) -> None:
        # An initiator takes a restarted target for the same one only if the names agree.
        self.target.run(f"""
            {self._make_store()}
            modprobe nvmet_{self.transport}
            mkdir -p {self._SUBSYSTEM}/namespaces/1 {_NVMET}/ports/1
            cd {self._SUBSYSTEM}
            echo 1 >attr_allow_any_host
            echo 1 >attr_serial
            echo 00000000-0000-4000-8000-000000000001 >namespaces/1/device_uuid
            echo -n {self.backing} >namespaces/1/device_path
            # On a disk, a buffered read fails if the page cache holds only a part of it.
            [[ $(stat -fc %T {self.store}) != tmpfs ]] || echo 1 >namespaces/1/buffered_io
            echo 1 >namespaces/1/enable
            cd {_NVMET}/ports/1
            echo {self.transport} >addr_trtype
            echo ipv4 >addr_adrfam
            echo 0.0.0.0 >addr_traddr
            echo 4420 >addr_trsvcid
            ln -s {self._SUBSYSTEM} subsystems/
        """)

    def stop(self) -> None:
        self.target.run(f"""
            rm {_NVMET}/ports/1/subsystems/{self.NQN}
            rmdir {_NVMET}/ports/1 {self._SUBSYSTEM}/namespaces/1 {self._SUBSYSTEM}
            umount {self.store}
        """)

    def connect(self, options: str = "") -> None:
        self._log_in(f"modprobe nvme_{self.transport}; {self.connect_command} {options}",
                     "/sys/block/nvme[0-9]n1")

    def disconnect(self) -> None:
        self.initiator.run(f"nvme disconnect -n {self.NQN}")


class Rnbd(Consumer):
    """The block device of RTRS. Debian builds neither, so they come from the kernel's source."""

    name = "rnbd"
    store = "/srv/rnbd"
    _CLIENT = "/sys/class/rnbd-client/ctl"

    @staticmethod
    def _load(guest: Guest, side: str) -> str:
        modules = [build.rnbd(guest.kernel, name, guest.share / "files")
                   for name in ("rtrs-core", f"rtrs-{side}", f"rnbd-{side}")]
        return "modprobe rdma_cm\n" + "".join(
            f"[ -d /sys/module/{module.stem.replace('-', '_')} ] || "
            f"insmod /lab/files/{module.name}\n" for module in modules)

    def serve(self) -> None:
        self.target.run(f"""
            {self._make_store()}
            modprobe loop
            losetup /dev/loop7 {self.backing}
            {self._load(self.target, "server")}
        """)

    def stop(self) -> None:
        self.target.run(f"""
            rmmod rnbd_server
            losetup -d /dev/loop7
            until umount {self.store}; do sleep 0.1; done
        """)

    def connect(self) -> None:
        self._log_in(f"""
            {self._load(self.initiator, "client")}
            echo sessname=lab path=ip:{self.target.address} device_path=/dev/loop7 \\
                >{self._CLIENT}/map_device
        """, "/sys/block/rnbd[0-9]")

    def disconnect(self) -> None:
        self.initiator.run(f"echo normal >/sys/block/{self.path.removeprefix('/dev/')}"
                           "/rnbd/unmap_device; rmmod rnbd_client")


class NineP(Consumer):
    """9p. Only its client is in the kernel, and the server is a program."""

    name = "9p"
    store = "/srv/9p"
    _MOUNT = "/mnt/9p"

    def serve(self) -> None:
        build.diod(self.target.share / "files")
        self.target.run(self._make_store())
        # As root it changes its credentials, and the kernel then refuses its RDMA descriptors.
        self._server = self.target.start(f"""
            install /lab/files/diod /run
            chmod a+rw {self.backing} /dev/infiniband/*
            ulimit -l unlimited
            exec setpriv --reuid=nobody --regid=nogroup --clear-groups \\
                /run/diod --foreground --no-auth --listen 127.0.0.1:5641 --export {self.store}
        """)
        self.target.run("wait-port rdma 5640")

    def stop(self) -> None:
        self.target.run(f"pkill -KILL -x diod; until umount {self.store}; do sleep 0.1; done")
        self._server.wait(check=False)

    def connect(self) -> None:
        self.initiator.run(f"""
            modprobe 9pnet_rdma
            mkdir -p {self._MOUNT}
            mount -t 9p -o trans=rdma,port=5640,msize=65536,access=any,uname=nobody \\
                -o aname={self.store} {self.target.address} {self._MOUNT}
        """)
        self.path = f"{self._MOUNT}/data"

    def disconnect(self) -> None:
        self.initiator.run(f"umount {self._MOUNT}")


class Smb(Consumer):
    """SMB Direct, which needs the debug kernel and the full root."""

    name = "smb"
    store = "/srv/smb"
    _MOUNT = "/mnt/smb"

    def serve(self) -> None:
        self.target.run(f"""
            {self._make_store()}
            modprobe ksmbd
            # ksmbd asks each of its TCP interfaces for its speed without the lock that
            # mana.ko asserts. RDMA listens on every address regardless.
            printf '%s\\n' [global] interfaces=lo 'bind interfaces only=yes' \\
                [data] path={self.store} 'read only=no' >/etc/ksmbd/ksmbd.conf
            ksmbd.adduser --password=lab root
            ksmbd.mountd
            until rdma resource show cm_id | grep 'LISTEN.*:445 '; do sleep 1; done
        """)

    def stop(self) -> None:
        # ksmbd stays up: its shutdown can stop a listener thread that has already exited.
        self.target.run(f"umount --lazy {self.store}")

    def connect(self) -> None:
        self.initiator.run(f"""
            modprobe cifs
            mkdir -p {self._MOUNT}
            mount -t cifs -o rdma,vers=3.1.1,username=root,password=lab \\
                //{self.target.address}/data {self._MOUNT}
        """)
        self.path = f"{self._MOUNT}/data"

    def disconnect(self) -> None:
        self.initiator.run(f"umount {self._MOUNT}")


CONSUMERS: dict[str, type[Consumer]] = {"nfs": Nfs, "iser": Iser, "nvme": Nvme, "srp": Srp}
