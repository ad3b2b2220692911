# SPDX-License-Identifier: GPL-2.0
"""Checks a JSON file of vectors and turns it into the program that vectors_kunit.c runs.

A program is a run of little-endian 64-bit words. Each function below that emits
a record has a counterpart in vectors_kunit.c that takes the same words in turn.
"""
import json
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

Words = list[int]

MAX_FILE_BYTES = 16 << 20
MAX_WR = 32768
MAX_SGE = 64
MAX_CHAIN = 4096
MAX_MRS = 64
MAX_PAGES = 504
MAX_REPEAT = 1 << 20
NAME_BYTES = 64
UNWRITTEN = 1 << 32

STEPS = {name: number for number, name in enumerate(
    ("alloc_mr", "map_mr", "post_send", "post_recv", "repeat", "cqe", "poll", "arm_cq"))}
CQS = {"send": 0, "recv": 1}
RC_RINGS = {"SREQ": 0, "SRESP": 1, "MMQ": 2, "RREQ": 3, "RRESP": 4}
UD_RINGS = {"SQ": 0, "RQ": 4}
# The values of <rdma/ib_verbs.h>
QP_TYPES = {"GSI": 1, "RC": 2, "UD": 4}
OPCODES = {"RDMA_WRITE": 0, "RDMA_WRITE_WITH_IMM": 1, "SEND": 2, "SEND_WITH_IMM": 3,
           "RDMA_READ": 4, "LOCAL_INV": 7, "SEND_WITH_INV": 9, "REG_MR": 0x20}
FLAGS = {"FENCE": 1, "SIGNALED": 2, "SOLICITED": 4, "INLINE": 8}
ACCESS = {"LOCAL_WRITE": 1, "REMOTE_WRITE": 2, "REMOTE_READ": 4, "REMOTE_ATOMIC": 8, "MW_BIND": 16}
MTUS = (256, 512, 1024, 2048, 4096)


class Malformed(Exception):
    """The file is not in the format; the argument says where and why."""


class Node:
    """A JSON value that knows its place in the file."""

    def __init__(self, value: object, place: str) -> None:
        self.value = value
        self.place = place

    def error(self, why: str) -> Malformed:
        return Malformed(f"{self.place or 'top level'}: {why}")

    def __contains__(self, key: str) -> bool:
        if not isinstance(self.value, dict):
            raise self.error("expected an object")
        return key in self.value

    def __getitem__(self, key: str) -> "Node":
        if key not in self:
            raise self.error(f'"{key}" is missing')
        assert isinstance(self.value, dict)
        return Node(self.value[key], f"{self.place}.{key}".lstrip("."))

    def get(self, key: str, default: object) -> "Node":
        return self[key] if key in self else Node(default, f"{self.place}.{key}")

    def items(self, least: int = 0, most: int = MAX_FILE_BYTES) -> list["Node"]:
        if not isinstance(self.value, list):
            raise self.error("expected a list")
        if not least <= len(self.value) <= most:
            limit = f"at least {least}" if len(self.value) < least else f"at most {most}"
            raise self.error(f"expected {limit} items, not {len(self.value)}")
        return [Node(item, f"{self.place}[{i}]") for i, item in enumerate(self.value)]

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("expected a string")
        return self.value

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.error("expected true or false")
        return self.value

    def within(self, least: int, most: int) -> int:
        value = self.value
        if isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,16}", value):
            value = int(value, 16)
        if not isinstance(value, int) or isinstance(value, bool):
            raise self.error("expected a whole number or a 0x string")
        if not least <= value <= most:
            raise self.error(f"expected a number from {least} to {most}")
        return value

    def bits(self, width: int) -> int:
        return self.within(0, (1 << width) - 1)

    def choice(self, names: Mapping[str, int]) -> int:
        if self.text() not in names:
            raise self.error(f"expected one of {', '.join(names) or '(none defined)'}")
        return names[self.text()]

    def mask(self, names: Mapping[str, int]) -> int:
        return sum({item.choice(names) for item in self.items()})

    def words(self, most: int, blanks: bool = True) -> Words:
        tokens = self.text().split()
        if not 0 < len(tokens) <= most:
            raise self.error(f"expected 1 to {most} words")
        for token in tokens:
            if not re.fullmatch(r"[0-9a-fA-F]{8}", token) and not (blanks and token == "-"):
                raise self.error(f"{token[:20]!r} is not a word of 8 hex digits")
        return [len(tokens), *(UNWRITTEN if t == "-" else int(t, 16) for t in tokens)]


def counted(records: list[Words]) -> Words:
    return [len(records), *(word for record in records for word in record)]


def doorbells(node: Node) -> Words:
    pairs = (item.items(2, 2) for item in node.items())
    return counted([[offset.bits(12), value.bits(64)] for offset, value in pairs])


class Case:
    def __init__(self, node: Node, env: Node) -> None:
        self.node = node
        self.env = env
        self.rc = node["qp"]["type"].choice(QP_TYPES) == QP_TYPES["RC"]
        self.rings = RC_RINGS if self.rc else UD_RINGS
        self.mrs: dict[str, int] = {}

    def mtu(self, qp: Node) -> int:
        if not self.rc:
            netdev = qp["netdev_mtu"].within(MTUS[0], 65535)
            return max(mtu for mtu in MTUS if mtu <= netdev)
        if qp["mtu"].bits(32) not in MTUS:
            raise qp["mtu"].error(f"expected one of {MTUS}")
        return qp["mtu"].bits(32)

    def setup(self) -> Words:
        qp, env = self.node["qp"], self.env
        ids = [0] * len(RC_RINGS)
        for name, ring in self.rings.items():
            ids[ring] = qp["ids"][name].within(1, 0xffffff)
        words = [sum({1 << bit.bits(6) for bit in self.node["features"].items()}),
                 env["local_dma_lkey"].bits(32), env["max_sge_rd"].within(1, 15)]
        for cq in (env["send_cq"], env["recv_cq"]):
            words += [cq["id"].bits(24), cq["entries"].within(1, 1 << 16)]
        return words + [
            qp["type"].choice(QP_TYPES),
            qp["max_send_wr"].within(0, MAX_WR), qp["max_recv_wr"].within(0, MAX_WR),
            qp["max_send_sge"].within(0, 29), qp["max_recv_sge"].within(0, 15),
            qp["sq_sig_all"].flag(), self.mtu(qp), qp["sq_psn"].bits(24), *ids,
            *doorbells(self.node["created"]["rts_doorbells"])]

    def recv_wr(self, wr: Node) -> Words:
        sges = (sge.items(3, 3) for sge in wr.get("sge", []).items(most=MAX_SGE))
        return [wr["wr_id"].bits(64),
                *counted([[addr.bits(64), size.bits(32), key.bits(32)]
                          for addr, size, key in sges])]

    def send_wr(self, wr: Node, av: Node | None = None) -> Words:
        opcode = wr["opcode"].choice(OPCODES)
        name = wr["opcode"].text()
        words = [*self.recv_wr(wr), opcode, wr.get("flags", []).mask(FLAGS)]
        if name.endswith("_IMM"):
            words.append(wr["imm"].bits(32))
        else:
            words.append(wr["invalidate_rkey"].bits(32) if name.endswith("_INV") else 0)
        if not self.rc:
            words += [(av or wr["av_dma"]).bits(64),
                      wr["remote_qpn"].bits(24), wr["remote_qkey"].bits(32)]
        elif name == "REG_MR":
            words += [wr["mr"].choice(self.mrs), wr["key"].bits(32), wr["access"].mask(ACCESS)]
        elif name.startswith("RDMA_"):
            words += [wr["remote_addr"].bits(64), wr["rkey"].bits(32)]
        return words

    def shared_av(self, step: Node) -> Node | None:
        """Return the one address vector of a chain that was recorded with one handle.

        A recorder that fills in the same handle for each request of a chain lists
        several addresses, but posted only the last. Its WQEs, which all hold that
        one, show it; no driver could have written them from separate handles.
        """
        listed = [wr["av_dma"] for wr in step["wrs"].items(1)]
        if len({av.bits(64) for av in listed}) == 1:
            return None
        high, low = divmod(listed[-1].bits(64), 1 << 32)
        wqes = [wqe.items(3, 3)[2].words(128)[1:] for wqe in step["out"]["wqes"].items()]
        if not wqes or any(wqe[8:10] != [low, high] for wqe in wqes):
            return None
        print(f"NOTE {step.place}: every recorded WQE has the av_dma of the last request, "
              "so the chain is replayed with that one address handle", flush=True)
        return listed[-1]

    def posted(self, out: Node) -> Words:
        failed = "error" in out
        wqes = (item.items(3, 3) for item in out["wqes"].items())
        payloads = (item.items(2, 2) for item in out.get("payloads", []).items())
        written = {name: ring for name, ring in self.rings.items() if name != "SRESP"}
        return [failed, out["bad_wr"].within(0, MAX_CHAIN) if failed else 0,
                *counted([[ring.choice(written), offset.bits(32), *words.words(128)]
                          for ring, offset, words in wqes]),
                *counted([[mr.choice(self.mrs), *words.words(1024)] for mr, words in payloads]),
                *doorbells(out["doorbells"])]

    def alloc_mr(self, step: Node) -> Words:
        name = step["mr"].text()
        if name in self.mrs or len(self.mrs) == MAX_MRS:
            raise step["mr"].error(f"a case has at most {MAX_MRS} MRs, each with its own name")
        self.mrs[name] = len(self.mrs)
        return [self.mrs[name], step["max_num_sg"].within(1, MAX_PAGES), step["key"].bits(32),
                step["payload_dma"].bits(64)]

    def map_mr(self, step: Node) -> Words:
        page_size = step["page_size"].within(4096, 1 << 31)
        if page_size.bit_count() != 1:
            raise step["page_size"].error("expected a power of two")
        entries = (item.items(2, 2) for item in step["sg"].items(1, MAX_CHAIN))
        out = step["out"]
        return [step["mr"].choice(self.mrs), page_size,
                *counted([[addr.bits(64), size.within(1, 0xffffffff)] for addr, size in entries]),
                "set_iova" in step, step.get("set_iova", 0).bits(64),
                out["mapped"].bits(31), out["iova"].bits(64), out["length"].bits(64)]

    def operands(self, op: str, step: Node) -> Words:
        if op == "alloc_mr":
            return self.alloc_mr(step)
        if op == "map_mr":
            return self.map_mr(step)
        if op in ("post_send", "post_recv"):
            av = self.shared_av(step) if op == "post_send" and not self.rc else None
            wrs = [self.send_wr(wr, av) if op == "post_send" else self.recv_wr(wr)
                   for wr in step["wrs"].items(1, MAX_CHAIN)]
            return counted(wrs) + self.posted(step["out"])
        if op == "repeat":
            send = "opcode" in step["wr"]
            return [step["count"].within(0, MAX_REPEAT), send,
                    *(self.send_wr if send else self.recv_wr)(step["wr"])]
        cq = step["cq"].choice(CQS)
        if op == "cqe":
            return [cq, step["queue"].choice(self.rings), *step["words"].words(15, blanks=False)]
        return [cq, step["max"].within(0, MAX_CHAIN)] if op == "poll" else [cq]

    def program(self) -> Words:
        name = self.node["name"].text()
        if not re.fullmatch(rf"[\w+.-]{{1,{NAME_BYTES - 1}}}", name, re.ASCII):
            raise self.node["name"].error(
                f"expected up to {NAME_BYTES - 1} letters, digits and characters of _+.-")
        body = self.setup() + counted([
            [step["op"].choice(STEPS), *self.operands(step["op"].text(), step)]
            for step in self.node["steps"].items(1)])
        label = struct.unpack(f"<{NAME_BYTES // 8}Q", name.encode().ljust(NAME_BYTES, b"\0"))
        return [*label, len(body), *body]


def programs(root: Node) -> Iterator[Words]:
    names = set()
    for case in root["cases"].items(1):
        if case["name"].text() in names:
            raise case["name"].error("an earlier case has this name")
        names.add(case["name"].text())
        yield Case(case, root["env"]).program()


def compile_file(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Malformed(error.strerror) from error
    if len(content) > MAX_FILE_BYTES:
        raise Malformed(f"larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        root = Node(json.loads(content), "")
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not JSON: {error}") from error
    return b"".join(struct.pack(f"<{len(words)}Q", *words) for words in programs(root))


def initramfs(program: bytes) -> bytes:
    """Return a cpio archive in the "newc" format whose one file is /vectors."""
    archive = b""
    for name, mode, data in ((b"vectors\0", 0o100444, program), (b"TRAILER!!!\0", 0, b"")):
        header = (1, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
        for part in (b"070701" + b"%08x" * len(header) % header + name, data):
            archive += part + bytes(-len(part) % 4)
    return archive
