/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Ends gdma_main.c of 6.12's mana.ko, to imitate distributions that have backported the handling
 * of events 132 and 135 and nothing else of servicing.
 */
#include <linux/delay.h>
#include <net/mana/hw_channel.h>

#define LAB_EVENT_REPLUG	132
#define LAB_EVENT_RESET		135
#define LAB_PAUSE_SECONDS	10

struct lab_request {
	struct work_struct work;
	struct pci_dev *function;
};

static void lab_finish(struct lab_request *request)
{
	pci_dev_put(request->function);
	kfree(request);
	module_put(THIS_MODULE);
}

/* The bridge goes, and with it the function and its gdma_context. */
static void lab_replug(struct work_struct *work)
{
	struct lab_request *request = container_of(work, struct lab_request, work);
	struct pci_dev *bridge;

	pci_lock_rescan_remove();
	bridge = pci_upstream_bridge(request->function);
	if (bridge) {
		struct pci_bus *above = bridge->bus;

		pci_stop_and_remove_bus_device(bridge);
		ssleep(LAB_PAUSE_SECONDS);
		pci_rescan_bus(above);
	}
	pci_unlock_rescan_remove();
	lab_finish(request);
}

static void lab_reset(struct work_struct *work)
{
	struct lab_request *request = container_of(work, struct lab_request, work);
	struct gdma_context *context = pci_get_drvdata(request->function);
	struct hw_channel_context *channel = context->hwc.driver_data;

	/* Tests look for the words that Linux 6.17 logs. */
	pci_info(request->function, "MANA reset cycle %s\n", "start");
	channel->hwc_timeout = 0;
	mana_gd_suspend(request->function, PMSG_SUSPEND);
	ssleep(LAB_PAUSE_SECONDS);
	mana_gd_resume(request->function);
	pci_info(request->function, "MANA reset cycle %s\n", "completed");

	WRITE_ONCE(context->in_service, false);
	lab_finish(request);
}

/* Called in the interrupt, for every event. */
static void lab_notice(struct gdma_context *context, unsigned int event)
{
	struct lab_request *request;

	if ((event != LAB_EVENT_REPLUG && event != LAB_EVENT_RESET) || context->in_service)
		return;

	request = kmalloc_node(sizeof(*request), GFP_ATOMIC, context->numa_node);
	if (!request || !try_module_get(THIS_MODULE)) {
		kfree(request);
		return;
	}

	WRITE_ONCE(context->in_service, true);
	request->function = pci_dev_get(to_pci_dev(context->dev));
	INIT_WORK(&request->work, event == LAB_EVENT_RESET ? lab_reset : lab_replug);
	schedule_work(&request->work);
}
