// SPDX-License-Identifier: GPL-2.0
/// A kernel consumer's completion handler runs only when its CQ is armed, once at
/// a time and outside every verb. datapath/cq.c sees to that; verbs/cq.c serves user space.
// Options: --no-includes --include-headers

virtual report

@call@
expression cq;
position p;
@@
(
 cq->comp_handler@p(...)
|
 cq.comp_handler@p(...)
)

@script:python depends on report@
p << call.p;
@@
if not p[0].file.endswith("/cq.c"):
    coccilib.report.print_report(p[0], "ERROR: list the queue and use mana_ib_hwcq_kick()")
