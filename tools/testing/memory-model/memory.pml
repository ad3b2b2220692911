/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Release/acquire memory, spinlocks and RCU, for spin.
 *
 * A location is the list of all that was stored to it. A view says, for each
 * location, how far down that list its holder has come. A load returns any
 * value from its CPU's view on; views pass between CPUs only through a release
 * and an acquire, a lock, or a grace period.
 *
 * The includer defines CPUS, LOCATIONS, of which the first ORDERED can carry a
 * release, and STORES, the most that one of them takes. A process has "me".
 */

/* If PROMISE names one, the others may be broken on the way to it. */
#ifdef PROMISE
#define check(promise, holds)	promise = (holds); assert(PROMISE)
#else
#define check(promise, holds)	promise = (holds); assert(promise)
#endif

typedef view { byte at[LOCATIONS] }
typedef list { byte newest; byte value[STORES + 1] }
typedef views { view with[STORES + 1] }
typedef spinlock { bool held; view last }

view cpu[CPUS];
list memory[LOCATIONS];
views released[ORDERED];
hidden byte each;

inline join(to, from)
{
	for (each : 0 .. LOCATIONS - 1) {
		to.at[each] = (from.at[each] > to.at[each] -> from.at[each] : to.at[each])
	}
}

inline append(location, what)
{
	memory[location].newest++;
	memory[location].value[memory[location].newest] = what;
	cpu[me].at[location] = memory[location].newest
}

inline WRITE_ONCE(location, what)
{
	d_step { append(location, what) }
}

inline smp_store_release(location, what)
{
	d_step {
		append(location, what);
		join(released[location].with[memory[location].newest], cpu[me]);
		skip
	}
}

inline pick(location, result)
{
	do
	:: cpu[me].at[location] < memory[location].newest -> cpu[me].at[location]++
	:: break
	od;
	result = memory[location].value[cpu[me].at[location]]
}

inline READ_ONCE(location, result)
{
	atomic { pick(location, result) }
}

inline smp_load_acquire(location, result)
{
	atomic {
		pick(location, result);
		d_step { join(cpu[me], released[location].with[cpu[me].at[location]]); skip }
	}
}

#define newest(location)	memory[location].value[memory[location].newest]

/* xchg() and cmpxchg(). One that does not store, or is relaxed, orders nothing. */
inline exchange(location, stores, what, orders, result)
{
	d_step {
		result = newest(location);
		cpu[me].at[location] = memory[location].newest;
		if
		:: (stores) && orders ->
			join(cpu[me], released[location].with[memory[location].newest]);
			append(location, what);
			join(released[location].with[memory[location].newest], cpu[me])
		:: (stores) && !orders -> append(location, what)
		:: else
		fi;
		skip
	}
}

inline spin_lock(lock)
{
	d_step { !lock.held -> lock.held = true; join(cpu[me], lock.last); skip }
}

inline spin_unlock(lock)
{
	d_step { join(lock.last, cpu[me]); lock.held = false }
}

/*
 * One reader. Its section either ends before a grace period does, or sees all
 * that came before that began. Without a grace period it orders nothing.
 */
bool rcu_reading, rcu_awaited;
view rcu_began, rcu_ended;

inline rcu_read_lock()
{
	d_step { join(cpu[me], rcu_began); rcu_reading = true }
}

inline rcu_read_unlock()
{
	d_step { join(rcu_ended, cpu[me]); rcu_reading = false; rcu_awaited = false }
}

inline synchronize_rcu()
{
	d_step { join(rcu_began, cpu[me]); rcu_awaited = rcu_reading }
	d_step { !rcu_awaited -> join(cpu[me], rcu_ended); skip }
}
