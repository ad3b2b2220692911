// SPDX-License-Identifier: GPL-2.0
/*
 * A consumer that does not release the RoCE device that it finds when it is
 * loaded, until the parameter "released" is set. It ignores later devices.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static bool released;
module_param(released, bool, 0644);
MODULE_PARM_DESC(released, "Let the removal go on");

static struct ib_pd *pd;
static struct ib_cq *cq;
static struct ib_mr *mr;
static struct ib_qp *qp;

static int stuck_add(struct ib_device *device)
{
	struct ib_qp_init_attr init = {
		.qp_type = IB_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	int err;

	if (pd || !rdma_protocol_roce(device, 1))
		return -EOPNOTSUPP;

	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);

	cq = ib_alloc_cq(device, NULL, 4, 0, IB_POLL_WORKQUEUE);
	err = PTR_ERR_OR_ZERO(cq);
	if (err)
		goto free_pd;

	mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1);
	err = PTR_ERR_OR_ZERO(mr);
	if (err)
		goto free_cq;

	init.send_cq = cq;
	init.recv_cq = cq;
	qp = ib_create_qp(pd, &init);
	err = PTR_ERR_OR_ZERO(qp);
	if (!err)
		return 0;

	ib_dereg_mr(mr);
free_cq:
	ib_free_cq(cq);
free_pd:
	ib_dealloc_pd(pd);
	return err;
}

static void stuck_remove(struct ib_device *device, void *data)
{
	struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT, .port_num = 1 };

	/* These may fail. They race with the driver as it takes the hardware away. */
	while (!READ_ONCE(released)) {
		ib_modify_qp(qp, &init,
			     IB_QP_STATE | IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_ACCESS_FLAGS);
		ib_modify_qp(qp, &reset, IB_QP_STATE);
		msleep(20);
	}

	ib_destroy_qp(qp);
	ib_dereg_mr(mr);
	ib_free_cq(cq);
	ib_dealloc_pd(pd);
}

static struct ib_client stuck_client = {
	.name = KBUILD_MODNAME,
	.add = stuck_add,
	.remove = stuck_remove,
};

static int __init stuck_init(void)
{
	int err = ib_register_client(&stuck_client);

	if (err || !IS_ERR_OR_NULL(qp))
		return err;

	ib_unregister_client(&stuck_client);
	return -ENODEV;
}
module_init(stuck_init);

MODULE_DESCRIPTION("An RDMA consumer that holds up its device's removal");
MODULE_LICENSE("GPL");
