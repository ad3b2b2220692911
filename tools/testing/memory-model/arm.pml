/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Who arms the next PSN: the protocol of arm.h and arm.c. A poster posts requests, of
 * which any may be waiters, while the adapter acknowledges them and writes ACK CQEs, and a
 * poller handles each of those. Request i has one packet, with the PSN i + 1.
 *
 * check.py reads the driver, and defines which primitive it uses for TAIL_STORE,
 * TAIL_LOAD and TOKEN_LOAD, and whether it has each step that is in capitals here.
 */

#define POSTS		3

#define POSTER		0
#define POLLER		1
#define CPUS		2

#define TOKEN		0
#define TAIL		1
#define ORDERED		2
#define ACKED		2
#define ENTRY		3	/* whether it is a waiter */
#define LOCATIONS	(ENTRY + POSTS)
#define STORES		(2 * POSTS + 2)

#include "memory.pml"

hidden byte one_arm_at_a_time = true, arms_go_forward = true, only_waiters_are_armed = true;
hidden byte every_waiter_completes = true;

/* The adapter. The first PSN is armed from the start. */
byte rung, done, armed = 1, ack_cqe, reported;
view doorbell[POSTS], arm_doorbell;

bool waiter[POSTS];
byte last_waiter;

inline arm(psn)
{
	atomic {
		check(one_arm_at_a_time, !armed && !ack_cqe);
		check(arms_go_forward, psn > reported);
		check(only_waiters_are_armed, waiter[psn - 1]);
		d_step { join(arm_doorbell, cpu[me]); armed = psn }
	}
}

active proctype poster()
{
	byte me = POSTER, token, acked, i;

	WRITE_ONCE(TOKEN, 2);
	d_step { join(cpu[POLLER], cpu[me]); skip }

	for (i : 0 .. POSTS - 1) {
		atomic {
			if
			:: waiter[i] = true; last_waiter = i + 1
			:: skip
			fi;
			WRITE_ONCE(ENTRY + i, waiter[i])
		}
		TAIL_STORE(TAIL, i + 1);
		d_step { join(doorbell[i], cpu[me]); rung++ }

		if
		:: waiter[i] ->
			exchange(TOKEN, true, 2 * i + 1, POST_EXCHANGE_ORDERS, token);
			if
			:: !token ->
				READ_ONCE(ACKED, acked);
				if
				:: i + 1 > acked || !POST_READS_ACKED -> arm(i + 1)
				:: i + 1 <= acked && POST_READS_ACKED && POST_GIVES_BACK ->
					WRITE_ONCE(TOKEN, 0)
				:: else
				fi
			:: else
			fi;
			d_step { token = 0; acked = 0 }
		:: else
		fi
	}
}

active proctype adapter()
{
end:	do
	:: d_step { done < rung -> done++ }
	:: d_step { armed && done >= armed -> ack_cqe = done; reported = done; armed = 0 }
	od
}

active proctype poller()
{
	byte me = POLLER, acked, token, now, tail, i, wake;

end:	do
	/* dma_rmb() orders the CQE, which came after its arm and its requests' doorbells. */
	:: d_step {
		ack_cqe -> acked = ack_cqe;
		join(cpu[me], arm_doorbell);
		join(cpu[me], doorbell[acked - 1]);
		ack_cqe = 0
	   }
	   WRITE_ONCE(ACKED, acked);
	   do
	   :: TOKEN_LOAD(TOKEN, token);
	      if
	      :: !token -> break
	      :: else
	      fi;

	      TAIL_LOAD(TAIL, tail);
	      i = acked;
	      do
	      :: i < tail && !wake -> READ_ONCE(ENTRY + i, wake); i++
	      :: else -> break
	      od;
	      if
	      :: wake -> arm(i); break
	      :: else
	      fi;

	      exchange(TOKEN, newest(TOKEN) == token || !POLL_COMPARES, 0, POLL_EXCHANGE_ORDERS, now);
	      if
	      :: now == token || !POLL_COMPARES -> break
	      :: else
	      fi
	   od;
	   atomic { token = 0; now = 0; tail = 0; i = 0; wake = 0 }
	od
}

active proctype judge()
{
	atomic {
		timeout;
		check(every_waiter_completes, newest(ACKED) >= last_waiter)
	}
}
