/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Given to sparse alone. Version 0.6.4 cannot parse the kernel's headers without
 * it, and then says nothing of the code that follows. The compiler still checks
 * the real assertions.
 */
#define __typeof_unqual__ __typeof__
#define _Static_assert(...) _Static_assert(1, "")
