# SPDX-License-Identifier: GPL-2.0
"""Reading what Debian's kernel packages hold: compressed images, and tables of exports."""

import io
import lzma
import struct
import subprocess
from collections.abc import Iterator

from elftools.elf.elffile import ELFFile

from .errors import LabError


def decompress(data: bytes) -> bytes:
    """A module or an image, which may also be stored as it is."""
    if data.startswith(b"\x7fELF"):
        return data
    if data.startswith(b"\xfd7zXZ"):
        return lzma.LZMADecompressor().decompress(data)
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        return subprocess.run(["zstd", "-dc"], input=data, stdout=subprocess.PIPE,
                              check=True).stdout
    raise LabError("the kernel package uses a compression other than xz or zstd")


def kernel_image(vmlinuz: bytes) -> bytes:
    """The image inside, which QEMU enters with nothing to decompress: on x86, through PVH."""
    if vmlinuz[56:60] == b"ARMd":
        return vmlinuz
    if vmlinuz[4:8] == b"zimg":  # arm64's self-extracting EFI program
        offset, length = struct.unpack_from("<II", vmlinuz, 8)
        return decompress(vmlinuz[offset:offset + length])
    start = (vmlinuz[0x1f1] + 1) * 512
    offset, length = struct.unpack_from("<II", vmlinuz, 0x248)
    # Kbuild appends the decompressed size to the stream.
    return decompress(vmlinuz[start + offset:start + offset + length - 4])


def _string(data: bytes, at: int) -> str:
    return data[at:data.index(b"\0", at)].decode()


def _targets(elf: ELFFile, name: str) -> dict[int, int]:
    """Where in __ksymtab_strings each 32-bit relative pointer of a section points."""
    relocations = elf.get_section_by_name(f".rela{name}")
    if relocations is not None:  # a module, whose pointers are not filled in yet
        symbols = elf.get_section(relocations["sh_link"])
        return {entry["r_offset"]:
                symbols.get_symbol(entry["r_info_sym"])["st_value"] + entry["r_addend"]
                for entry in relocations.iter_relocations()}
    table = elf.get_section_by_name(name)
    start = table["sh_addr"] - elf.get_section_by_name("__ksymtab_strings")["sh_addr"]
    return {4 * n: start + 4 * n + delta
            for n, (delta,) in enumerate(struct.iter_unpack("<i", table.data())) if delta}


def symvers(data: bytes, owner: str) -> Iterator[str]:
    """The lines of Module.symvers for vmlinux or a module, of Linux 5.19 to 7.0.

    An export is three relative pointers: to the symbol, to its name and to its namespace.
    """
    elf = ELFFile(io.BytesIO(data))
    for suffix in ("", "_gpl"):
        table = elf.get_section_by_name(f"__ksymtab{suffix}")
        if table is None:
            continue
        strings = elf.get_section_by_name("__ksymtab_strings").data()
        targets = _targets(elf, table.name)
        count = table.data_size // 12
        # Debian's 6.18 is built without CONFIG_MODVERSIONS.
        versions = elf.get_section_by_name(f"__kcrctab{suffix}")
        crcs = (0,) * count if versions is None else struct.unpack(f"<{count}I", versions.data())
        for n, crc in enumerate(crcs):
            name, space = (_string(strings, targets[at]) if at in targets else ""
                           for at in (12 * n + 4, 12 * n + 8))
            yield f"0x{crc:08x}\t{name}\t{owner}\tEXPORT_SYMBOL{suffix.upper()}\t{space}\n"
