/* SPDX-License-Identifier: GPL-2.0 */
/* static_assert() with an optional message, as the kernel has it. */
#ifndef MODEL_LINUX_BUILD_BUG_H
#define MODEL_LINUX_BUILD_BUG_H

#include <assert.h>

#undef static_assert
#define static_assert(condition, ...) _Static_assert(condition, #condition)

#endif
