// SPDX-License-Identifier: GPL-2.0
/* "make lint" fails unless coccinelle reports each planted bug. Never compiled. */

static void kernel_rules(struct thing *thing)
{
	if (thing->name)
		kfree(thing->name);	/* planted: [ifnullfree] */
}

static void our_rules(struct mana_kqp *qp, struct mana_kwq *wq, struct mana_shadow *shadow)
{
	shadow->tail++;					/* planted: [shadow_index] */
	WRITE_ONCE(wq->shadow.head, 0);			/* planted: [shadow_index] */
	use(qp->sq.shadow.tail);			/* planted: [shadow_index] */
	writeq_relaxed(0, qp->db);			/* planted: [doorbell] */
	wq->cq->ibcq->comp_handler(wq->cq->ibcq, NULL);	/* planted: [comp_handler] */
}
