# SPDX-License-Identifier: GPL-2.0
"""QEMU's command line. Relative paths are in the guest's directory of the run."""

import contextlib
import functools
import json
import os
import subprocess
from pathlib import Path

from . import host, image, secureboot
from . import kernel as kernels
from .config import GuestConfig
from .errors import LabError
from .kernel import Kernel

LINK = "../link.sock"

_KERNEL_ARGS = (
    "loglevel=5", "panic=-1", "printk.devkmsg=on", "nokaslr",
    # These cost an emulated CPU seconds at each boot, and bear on no driver.
    "mitigations=off", "cryptomgr.notests", "audit=0", "lsm=capability", "init_on_alloc=0",
    # A starved emulator is not a faulty machine.
    "no_timer_check", "tsc=reliable",
)


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def _kvm_works() -> bool:
    """Some nested hypervisors offer a /dev/kvm on which Linux crawls, or never boots."""
    def probe(directory: Path) -> None:
        # With no root to mount, the kernel panics at the end of its boot and QEMU exits.
        argv = ["qemu-system-x86_64", "-M", "q35", "-accel", "kvm", "-cpu", "host", "-m", "512M",
                "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
                "-kernel", str(kernels.get("stock").image), "-append", "console=ttyS0 panic=-1"]
        with contextlib.suppress(subprocess.TimeoutExpired):
            done = subprocess.run(argv, input=b"", capture_output=True, timeout=8)
            if b"Unable to mount root" in done.stdout:
                (directory / "works").touch()
                return
        host.say("Linux does not boot promptly under this host's KVM; emulating instead")

    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    return (host.cached(f"kvm-{host.digest(*os.uname())}", probe) / "works").exists()


def accelerator() -> str:
    chosen = os.environ.get("MANA_LAB_ACCEL") or ("kvm" if _kvm_works() else "tcg")
    if chosen not in ("kvm", "tcg"):
        raise LabError(f'MANA_LAB_ACCEL must be kvm or tcg, not "{chosen}"')
    return chosen


@functools.cache
def tsc_khz() -> int:
    """The rate of the host's time-stamp counter, which an emulated x86 CPU shows as its own."""
    source = host.LAB / "setup/tsc-khz.c"

    def compile_in(directory: Path) -> None:
        host.run("gcc", "-O1", "-o", directory / "tsc-khz", source)

    directory = host.cached(f"tsc-{host.digest(source.read_bytes())}", compile_in)
    return int(host.run(directory / "tsc-khz"))


def _amd64(config: GuestConfig) -> tuple[list[str], list[str]]:
    """QEMU's arguments for the machine, and the kernel's."""
    argv = ["qemu-system-x86_64", "-M", "q35,sata=off,smbus=off,i8042=off,vmport=off"]
    kernel_args = ["console=ttyS0"]
    own_clock = "-icount" in config.qemu_args
    if not own_clock and "-plugin" not in config.qemu_args and accelerator() == "kvm":
        argv += ["-accel", "kvm", "-cpu", "host"]
    else:
        # Vector extensions emulate slowly; RDRAND spares the wait for entropy.
        argv += ["-accel", "tcg", "-cpu", "qemu64,+rdrand"]
        # A guest that is preempted while it calibrates the TSC can take it for many times
        # slower than it is, and then every timeout fires early.
        kernel_args += [] if own_clock else [f"tsc_early_khz={tsc_khz()}"]
    if config.iommu:
        argv += ["-device", "intel-iommu,caching-mode=on"]
        kernel_args += ["intel_iommu=on"]
    return argv, kernel_args


def _incoherent_tree(machine: list[str]) -> Path:
    """QEMU's own device tree for this machine, without its promises of coherent DMA."""
    def fill(directory: Path) -> None:
        tree = directory / "dtb"
        host.run(*machine, "-nodefaults", "-display", "none", "-M", f"dumpdtb={_escape(tree)}")
        # A tree spells the name of each property once.
        blob = bytearray(tree.read_bytes().replace(b"dma-coherent\0", b"was-coherent\0"))
        # QEMU doubles a tree that it loads, and Linux takes 2 MiB at most: drop the padding.
        size = int.from_bytes(blob[12:16]) + int.from_bytes(blob[32:36])  # the strings come last
        blob[4:8] = size.to_bytes(4)
        tree.write_bytes(blob[:size])

    return host.cached(f"dtb-{host.digest(host.root().name, *machine)}", fill) / "dtb"


def _arm64(config: GuestConfig) -> tuple[list[str], list[str]]:
    # This CPU has all three page sizes, and no pointer authentication, which emulates slowly.
    argv = ["qemu-system-aarch64", "-accel", "tcg", "-cpu", "neoverse-n1",
            "-M", "virt,gic-version=3,acpi=off" + ",iommu=smmuv3" * config.iommu]
    if not config.coherent:
        argv += ["-dtb", str(_incoherent_tree([*argv, "-smp", str(config.cpus)]))]
    return argv, ["console=ttyAMA0"]


def _memory(config: GuestConfig) -> list[str]:
    """It is shared with the model, which does its DMA there."""
    argv = ["-m", f"{config.memory}M"]
    for node in range(config.nodes):
        argv += ["-object", f"memory-backend-memfd,id=ram{node},"
                            f"size={config.memory // config.nodes}M,share=on"]
        argv += ["-numa", f"node,memdev=ram{node}"] if config.nodes > 1 else [
            "-M", "memory-backend=ram0"]
    return argv


def _boot(config: GuestConfig, kernel: Kernel, machine_args: list[str]) -> list[str]:
    args = [*machine_args, *_KERNEL_ARGS,
            *(["slub_debug=FZP", "hash_pointers=always"] if config.slub_debug else []),
            *config.kernel_args]
    disk = image.root_disk(kernel, config.userland)
    return [
        *(secureboot.qemu_arguments() if kernel.name == secureboot.KERNEL else []),
        "-kernel", str(kernel.image), "-initrd", str(image.initramfs(kernel)),
        "-append", " ".join(args),
        "-drive", f"file={_escape(disk)},format=raw,if=virtio,snapshot=on",
    ]


def _virtio(config: GuestConfig, device: str, slot: int) -> list[str]:
    """Shares and serial ports survive system sleep only on a device that promises not to reset.

    That takes PCI Express, and so a root port, which costs time at boot.
    """
    if not config.azure:
        return ["-device", device]
    return ["-device", f"pcie-root-port,id=rp{slot},chassis={slot},addr={slot:x},hotplug=off",
            "-device", f"{device},bus=rp{slot},x-pcie-pm-no-soft-reset=on"]


def _share(config: GuestConfig, tag: str, path: Path, options: str, slot: int) -> list[str]:
    return ["-fsdev", f"local,id={tag},path={_escape(path)},security_model=none,"
                      f"multidevs=remap{options}",
            *_virtio(config, f"virtio-9p-pci,fsdev={tag},mount_tag={tag}", slot)]


def _port(name: str, backend: str, kind: str = "virtserialport") -> list[str]:
    return ["-chardev", f"socket,id={name},{backend}",
            "-device", f"{kind},chardev={name},name={name}"]


def _mana() -> list[str]:
    # A reply later than the timeout would break the connection to the model for good.
    function = {"driver": "vfio-user-pci", "id": "mana", "bus": "rp0", "x-msg-timeout": 600000,
                "socket": {"type": "unix", "path": "vfio.sock"}}
    return ["-device", "pcie-root-port,id=rp0,chassis=1", "-device", json.dumps(function),
            *_port("model", "path=control.sock")]


def _virtio_net(mac: str, listen: bool, pcap: str | None) -> list[str]:
    role = "server=on" if listen else "server=off,reconnect-ms=200"
    return ["-netdev", f"stream,id=link,addr.type=unix,addr.path={LINK},{role}",
            "-device", f"virtio-net-pci,id=nic,netdev=link,romfile=,mac={mac}",
            *(["-object", f"filter-dump,id=dump,netdev=link,file={pcap}"] if pcap else [])]


def command(config: GuestConfig, kernel: Kernel, shares: list[Path], mac: str, listen: bool,
            pcap: str | None) -> list[str]:
    machine, kernel_args = _arm64(config) if kernel.arch == "arm64" else _amd64(config)
    argv = [
        *machine, "-smp", str(config.cpus), *_memory(config),
        "-nodefaults", "-display", "none", "-no-reboot", *_boot(config, kernel, kernel_args),
        "-chardev", "file,id=console,path=console.log,append=on", "-serial", "chardev:console",
        "-qmp", "unix:qmp.sock,server=on,wait=off",
        *_virtio(config, "virtio-serial-pci,max_ports=4", 16),
        *_port("shell", "path=shell.sock,server=on,wait=off", "virtconsole"),
        *_port("agent", "path=agent.sock,server=on,wait=off"),
        *_share(config, "lab", Path("share"), "", 17),
    ]
    for number, path in enumerate(shares):
        argv += _share(config, f"share{number}", path, ",readonly=on", 18 + number)
    argv += _mana() if config.device == "mana" else _virtio_net(mac, listen, pcap)
    return [*argv, *config.qemu_args]
