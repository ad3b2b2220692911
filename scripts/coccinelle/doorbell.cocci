// SPDX-License-Identifier: GPL-2.0
/// A doorbell is one 64-bit store, ordered after the stores to its ring. The
/// helpers of ring.h are the only code that writes to the doorbell page.
// Options: --no-includes --include-headers

virtual report

@store@
position p;
@@
 \(writeq@p\|writeq_relaxed@p\|__raw_writeq@p\|writel@p\|writel_relaxed@p\|iowrite64@p\|iowrite32@p\)(...)

@script:python depends on report@
p << store.p;
@@
if not p[0].file.endswith("/ring.h"):
    coccilib.report.print_report(p[0], "ERROR: ring doorbells through ring.h")
