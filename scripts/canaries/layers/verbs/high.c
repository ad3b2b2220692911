// SPDX-License-Identifier: GPL-2.0
void high(void)
{
	low();			/* planted: a circle */
}
