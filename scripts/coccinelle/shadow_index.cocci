// SPDX-License-Identifier: GPL-2.0
/// The poster and the poller share a shadow queue's indexes without a lock. Only
/// the accessors of shadow.h carry the barriers that make this safe.
// Options: --no-includes --include-headers

virtual report

@direct@
struct mana_shadow *pointer;
struct mana_shadow object;
expression wq;
identifier index =~ "^\(head\|tail\)$";
position p;
@@
(
 pointer->index@p
|
 object.index@p
|
 wq->shadow.index@p
|
 wq.shadow.index@p
)

@script:python depends on report@
p << direct.p;
@@
if not p[0].file.endswith("/shadow.h"):
    coccilib.report.print_report(p[0], "ERROR: use the accessors of shadow.h")
