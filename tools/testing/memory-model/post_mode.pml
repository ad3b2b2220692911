/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Posting against the life of a work queue: it is opened, perhaps muted, and
 * moved to ERR, while requests are posted, the adapter completes them, and a
 * poller runs whenever it is told to. Names follow post_mode.h and flush.c.
 *
 * check.py reads the driver and defines which primitive it uses for
 * GATE_STORE, GATE_LOAD, TAIL_STORE and TAIL_LOAD, and whether it has each step
 * that is under an #if here. SERIALIZED picks the kind of QP.
 *
 * The queue is long enough for every post; shadow.c covers the reuse of entries.
 * What the CQ's lock protects is kept in ordinary variables.
 */

#define POSTS		3

#define CHANGER		0
#define POLLER		1
#define POSTER		2
#define CPUS		(POSTER + 2 - SERIALIZED)

#define GATE		0
#define TAIL		1
#define ORDERED		2
#define SETUP		2	/* the PSN, the MTU: what is set before the gate opens */
#define ENTRY		3
#define LOCATIONS	(ENTRY + POSTS)
#define STORES		3

#include "memory.pml"

#define CLOSED		0
#define OPEN		1
#define SHADOW		2

hidden byte post_sees_setup = true, no_doorbell_after_gate_shuts = true;
hidden byte poll_sees_entry = true, cqe_finds_its_entry = true, status_is_true = true;
hidden byte every_request_completes = true, nobody_is_stuck = true;

spinlock wq_lock, cq_lock;

/* Under cq_lock */
#define RUNNING		0
#define HALTED		1
#define STOPPED		2
#define FLUSHING	3
bool listed;
byte state, head, halt_at, flush_at, cq_head;

/* The adapter: one CQE for each request that it is told of */
bool running = true, shut;
byte rung, produced;
view doorbell[POSTS];

bool event;		/* the consumer's handler is due */
byte started, accepted, finished;

inline set_gate(gate)
{
#if SET_GATE_LOCKS
	spin_lock(wq_lock);
	GATE_STORE(GATE, gate);
	spin_unlock(wq_lock);
#else
	GATE_STORE(GATE, gate);
#endif
#if SERIALIZED && SET_GATE_WAITS
	if
	:: gate != OPEN && !shut -> synchronize_rcu()
	:: else
	fi;
#endif
	shut = gate != OPEN
}

inline cut_off()
{
	if
	:: state == RUNNING -> atomic { TAIL_LOAD(TAIL, halt_at); state = HALTED }
	:: else
	fi
}

inline request_flush()
{
	TAIL_LOAD(TAIL, tail);
	atomic {
		if
		:: tail != head ->
			flush_at = (state >= STOPPED && listed -> flush_at : produced);
			listed = true;
			event = true
		:: else
		fi;
		state = (state > STOPPED -> state : STOPPED);
		tail = 0
	}
}

active proctype changer()
{
	byte me = CHANGER, tail;

	WRITE_ONCE(SETUP, true);
	set_gate(OPEN);

	if
	:: set_gate(SHADOW);
	   spin_lock(cq_lock);
	   cut_off();
	   spin_unlock(cq_lock)
	:: skip
	fi;

	running = false;
	set_gate(SHADOW);
	spin_lock(cq_lock);
	cut_off();
	request_flush();
	spin_unlock(cq_lock);
	finished++
}

inline fill()
{
	atomic {
		READ_ONCE(TAIL, tail);
		WRITE_ONCE(ENTRY + tail, true);
		accepted++
	}
}

inline post_to_adapter()
{
	atomic { READ_ONCE(SETUP, value); check(post_sees_setup, value); value = 0 }
	fill();
	TAIL_STORE(TAIL, tail + 1);

	/* writeq() orders what came before it. */
	d_step {
		check(no_doorbell_after_gate_shuts, !shut);
		join(doorbell[tail], cpu[me]);
		rung = tail + 1
	}
}

inline add_flushed()
{
	fill();
	spin_lock(cq_lock);
	cut_off();
	TAIL_STORE(TAIL, tail + 1);
#if LATE_POST_LISTS
	if
	:: state >= STOPPED -> request_flush()
	:: else
	fi;
#endif
	spin_unlock(cq_lock)
}

active [CPUS - POSTER] proctype poster()
{
	byte me = POSTER + _pid - 1, gate, tail, value;

	do
	:: atomic { started < POSTS -> started++ }
#if SERIALIZED && POST_IS_READER
	   rcu_read_lock();
#elif !SERIALIZED && POST_LOCKS
	   spin_lock(wq_lock);
#endif
	   GATE_LOAD(GATE, gate);
	   if
	   :: gate == CLOSED
	   :: gate == OPEN -> post_to_adapter()
	   :: else -> add_flushed()
	   fi;
	   atomic {
#if SERIALIZED && POST_IS_READER
		rcu_read_unlock();
#elif !SERIALIZED && POST_LOCKS
		spin_unlock(wq_lock);
#endif
		gate = 0;
		tail = 0
	   }
	:: break
	od;
	finished++
}

active proctype adapter()
{
end:	do
	:: d_step { running && produced < rung -> produced++; event = true }
	od
}

inline complete(success)
{
	atomic {
		READ_ONCE(ENTRY + head, value);
		check(poll_sees_entry, value);
		check(status_is_true, success == (head < produced));
		value = 0;
		head++
	}
}

/* mana_ib_kwq_report() */
inline report()
{
	if
	:: listed && cq_head >= flush_at ->
		atomic { listed = false; state = FLUSHING; TAIL_LOAD(TAIL, tail) }
		do
		:: head < tail -> complete(false)
		:: else -> break
		od;
		tail = 0
	:: else
	fi
}

active proctype poller()
{
	byte me = POLLER, tail, value;

end:	do
	:: atomic { event && !cq_lock.held -> event = false; spin_lock(cq_lock) }
	   report();
	   do
	   :: atomic {
		/* dma_rmb() orders the CQE, which came after the doorbell. */
		cq_head < produced -> d_step { join(cpu[me], doorbell[cq_head]); cq_head++ }
		if
		:: state != RUNNING -> tail = halt_at
		:: else -> TAIL_LOAD(TAIL, tail)
		fi;
		check(cqe_finds_its_entry, state != FLUSHING && head < tail);
		tail = 0;
		complete(true)
	      }
	   :: else -> break
	   od;
	   report();
	   spin_unlock(cq_lock)
	od
}

active proctype judge()
{
	atomic {
		timeout;
		check(nobody_is_stuck, finished == 1 + CPUS - POSTER);
		check(every_request_completes, head == accepted)
	}
}
