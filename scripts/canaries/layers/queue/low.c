// SPDX-License-Identifier: GPL-2.0
#include "verbs/verbs.h"	/* planted: queue may not use verbs */

void low(void)
{
	high();			/* planted: queue may not use verbs */
}
