# SPDX-License-Identifier: GPL-2.0
# For the tests of user verbs; see Documentation/compatibility.rst.

FULL_TARGETS += user-debug-test

.PHONY: rdma-core user-debug-test

test test-full system-test: rdma-core

rdma-core:
	@tools/testing/selftests/rdma/uverbs/fetch-rdma-core

user-debug-test:
	@tools/lab/lab exec pytest -v --kernel debug tools/testing/selftests/rdma/test_user_hostile.py \
		-k 'known_bad or (malformed and [1]) or unbind'
