// SPDX-License-Identifier: GPL-2.0
/* The build supplies both strings. A new commit then recompiles only this file. */

#include <linux/module.h>

MODULE_VERSION(MANA_IB_VERSION);
MODULE_INFO(commit, MANA_IB_COMMIT);
