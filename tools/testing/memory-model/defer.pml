/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Deferred send completions: the protocol of defer.h and defer.c, on a CQ with one ring of sends
 * and one of receives. Each request is a SEND or a READ, and has a CQE of its own; arm.pml covers
 * how they share them. The peer may reply to a SEND before or after its ACK. The consumer is the
 * core's poller, and needs a SEND's completion with its reply.
 *
 * What a ring's lock protects is one atomic step here. The backstop runs only when nothing else
 * can, which is when the urgent completions must have come without it.
 *
 * check.py reads the driver, and defines whether it has each step that is in capitals here.
 */

#define POSTS		3

#define SENDS		0
#define RECEIVES	1

#ifdef PROMISE
#define check(promise, holds)	promise = (holds); assert(PROMISE)
#else
#define check(promise, holds)	promise = (holds); assert(promise)
#endif

hidden byte urgent_sends_need_no_timer = true, every_request_completes = true;

/* The adapter. Both rings are armed from the start. */
byte produced[2], rung[2], started;
bool hw_armed[2] = true, interrupt;

/* The driver */
byte head[2], posted, urgent_end;
bool armed = true, deferred, backstop, scheduled;

/* What the consumer is waiting for: the requests up to this one */
byte needed;
byte reply_to[POSTS];

inline doorbell(ring, index)
{
	if
	:: index != rung[ring] ->
		rung[ring] = index;
		hw_armed[ring] = produced[ring] <= index;
		interrupt = interrupt || !hw_armed[ring]
	:: else
	fi
}

inline write_cqe(ring)
{
	produced[ring]++;
	interrupt = interrupt || hw_armed[ring];
	hw_armed[ring] = false
}

inline arm_ring(ring)
{
	if
	:: head[ring] > rung[ring] -> doorbell(ring, head[ring])
	:: head[ring] <= rung[ring] && produced[ring] > rung[ring] ->
		next = rung[ring] + 1;
		doorbell(ring, next);
		next = 0
	:: else
	fi
}

inline end_deferral()
{
	if
	:: deferred && armed && END_ARMS -> doorbell(SENDS, head[SENDS])
	:: else
	fi;
	deferred = false
}

inline expedite()
{
	if
	:: posted > head[SENDS] ->
		urgent_end = posted;
		if
		:: URGENCY_ENDS_DEFERRAL -> end_deferral()
		:: else
		fi
	:: else
	fi
}

active proctype poster()
{
	do
	:: posted < POSTS ->
		posted++;
		started++;
		if
		:: atomic {
			needed = posted;
			if
			:: POST_EXPEDITES -> expedite()
			:: else
			fi
		   }
		:: skip
		fi
	:: break
	od
}

active proctype adapter()
{
end:	do
	:: atomic { produced[SENDS] < started -> write_cqe(SENDS) }
	:: atomic {
		produced[RECEIVES] < started ->
		if
		:: reply_to[produced[RECEIVES]] = started; write_cqe(RECEIVES)
		:: break
		fi
	   }
	od;
end2:	do
	:: atomic { produced[SENDS] < started -> write_cqe(SENDS) }
	od
}

active proctype irq()
{
end:	do
	:: atomic { interrupt -> interrupt = false };
	   atomic { scheduled = scheduled || armed; armed = false }
	od
}

active proctype consumer()
{
	byte next;

end:	do
	:: atomic { scheduled -> scheduled = false };
	   head[SENDS] = produced[SENDS];
	   do
	   :: atomic {
		head[RECEIVES] < produced[RECEIVES] ->
		needed = (reply_to[head[RECEIVES]] > needed -> reply_to[head[RECEIVES]] : needed);
		head[RECEIVES]++
	      };
	      atomic {
		if
		:: RECEIVE_EXPEDITES -> expedite()
		:: else
		fi
	      }
	   :: else -> break
	   od;

	   armed = true;
	   atomic {
		arm_ring(RECEIVES);
		scheduled = scheduled || head[RECEIVES] < produced[RECEIVES]
	   };
	   atomic {
		/* The choice stands for whether the traffic is dense enough. */
		if
		:: head[SENDS] > rung[SENDS] && (urgent_end <= head[SENDS] || !ARM_SEES_URGENCY) ->
			deferred = true;
			backstop = ARM_STARTS_BACKSTOP
		:: deferred = false;
			arm_ring(SENDS);
			scheduled = scheduled || head[SENDS] < produced[SENDS]
		fi
	   }
	od
}

active proctype timer()
{
	do
	:: atomic {
		timeout ->
		check(urgent_sends_need_no_timer, head[SENDS] >= needed);
		if
		:: backstop -> backstop = false; end_deferral()
		:: else -> break
		fi
	   }
	od;
	check(every_request_completes,
	      head[SENDS] == posted && head[RECEIVES] == produced[RECEIVES])
}
