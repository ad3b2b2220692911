# SPDX-License-Identifier: GPL-2.0
"""UEFI Secure Boot: OVMF, with the certificates of the stock kernel and of the lab in db."""

import shutil
import struct
import uuid
from pathlib import Path

from . import archive, host
from .errors import Unavailable

KERNEL = "secure-boot"


def make_key(directory: Path) -> tuple[Path, Path]:
    """A new signing key, and its certificate."""
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    host.run("openssl", "req", "-new", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "36500",
             "-subj", "/CN=mana_ib/", "-keyout", key, "-out", certificate)
    return key, certificate


def _write_signer(image: Path, certificate: Path) -> None:
    """A shim would vouch for the kernel, but starts only what has SBAT data, such as GRUB."""
    data = image.read_bytes()
    [header] = struct.unpack_from("<I", data, 0x3c)
    # PE32+'s certificate table, whose entry has a header of 8 bytes
    start, size = struct.unpack_from("<II", data, header + 168)
    host.run("openssl", "pkcs7", "-inform", "DER", "-print_certs", "-quiet", "-out", certificate,
             stdin=data[start + 8:start + size], failure=f"{image} is not signed")


def _firmware() -> Path:
    release = Path("/etc/lab-kernel").read_text().strip()

    def fill(top: Path) -> None:
        host.say("fetching UEFI firmware, once")
        tree = top / "tree"
        for suite in archive.suites(["trixie"]):
            suite.unpack(["ovmf", "python3-virt-firmware"], tree, with_dependencies=True)
        if not tree.exists():
            raise Unavailable("Debian's archive has no trixie")
        shutil.copy(tree / "usr/share/OVMF/OVMF_CODE_4M.secboot.fd", top / "code.fd")
        _write_signer(Path(f"/boot/vmlinuz-{release}"), top / "debian.pem")
        host.run("env", f"PYTHONPATH={tree}/usr/lib/python3/dist-packages", "python3",
                 tree / "usr/bin/virt-fw-vars",
                 "--input", tree / "usr/share/OVMF/OVMF_VARS_4M.ms.fd", "--output", top / "vars.fd",
                 "--add-db", str(uuid.uuid4()), top / "debian.pem",
                 "--add-db", str(uuid.uuid4()), make_key(top)[1])
        shutil.rmtree(tree)

    return host.cached(f"secure-boot-{release}", fill)


def enrolled_key() -> tuple[Path, Path]:
    """The key that such a guest accepts, and its certificate."""
    return _firmware() / "key.pem", _firmware() / "certificate.pem"


def sign(headers: Path, directory: Path) -> None:
    """Sign each module there that is not signed."""
    for module in directory.glob("*.ko"):
        if not host.run("modinfo", "-F", "signer", module).strip():
            host.run(headers / "scripts/sign-file", "sha256", *enrolled_key(), module)


def qemu_arguments() -> list[str]:
    flash = "if=pflash,format=raw,file=" + str(_firmware()).replace(",", ",,")
    return ["-M", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on",
            "-drive", f"{flash}/code.fd,readonly=on", "-drive", f"{flash}/vars.fd,snapshot=on"]
