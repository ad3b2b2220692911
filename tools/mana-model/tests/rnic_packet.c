// SPDX-License-Identifier: GPL-2.0
/* RoCE v2 frames. */
#include "tests/rnic_driver.h"

static const struct roce_packet ping = {
	.path = {
		.src_ip = { [10] = 0xff, 0xff, 10, 0, 0, 1 },
		.dst_ip = { [10] = 0xff, 0xff, 10, 0, 0, 2 },
		.hop_limit = 64,
		.src_port = 0xc000,
	},
	.opcode = ROCE_SEND_ONLY,
	.ack_request = true,
	.dst_qpn = 0x10,
	.psn = 0x100,
	.payload = (const u8 *)"ping",
	.len = 4,
};

static void a_known_packet_has_its_known_bytes_and_icrc(void **state)
{
	static const u32 words[] = {
		0x45000030, 0x00014000, 0x401126ba, 0x0a000001, 0x0a000002, 0xc00012b7, 0x001c0000,
		0x0400ffff, 0x00000010, 0x80000100, 0x70696e67, 0x34335916,
	};
	u8 frame[ROCE_MAX_FRAME];

	assert_int_equal(roce_build(frame, &ping), 14 + sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		assert_int_equal(get_be32(frame + 14 + 4 * i), words[i]);
}

static void every_opcode_survives_building_and_parsing(void **state)
{
	u8 frame[ROCE_MAX_FRAME], payload[ROCE_MAX_MTU];
	struct roce_packet in = ping, out;

	fill_pattern(payload, sizeof(payload), 3);
	in.payload = payload;
	in.addr = 0x1122334455667788;
	in.msn = 0xabcdef;
	in.src_qpn = 0x123456;
	in.imm = 0xfeedf00d;
	for (u32 i = 0; i < 2 * 256; i++) {
		in.opcode = i;
		in.path.ipv6 = i >> 8;
		in.len = ROCE_MAX_MTU - i % 7;
		assert_int_equal(roce_parse(frame, roce_build(frame, &in), &out), ROCE_OK);
		assert_int_equal(out.opcode, in.opcode);
		assert_int_equal(out.len, in.len);
		assert_memory_equal(out.payload, payload, in.len);
		assert_memory_equal(out.path.src_ip, in.path.src_ip, 16);
		assert_int_equal(out.addr, out.traits & ROCE_HAS_RETH ? in.addr : 0);
		assert_int_equal(out.msn, out.traits & ROCE_HAS_AETH ? in.msn : 0);
		assert_int_equal(out.src_qpn, out.traits & ROCE_HAS_DETH ? in.src_qpn : 0);
		assert_int_equal(out.imm, out.traits & (ROCE_HAS_IMM | ROCE_HAS_INV) ? in.imm : 0);
	}
}

static void the_icrc_covers_all_but_what_routers_change(void **state)
{
	struct roce_packet in = ping, out;
	u8 frame[ROCE_MAX_FRAME];
	size_t len;

	in.path.ipv6 = true;
	len = roce_build(frame, &in);
	for (size_t at = 0; at + 14 < len; at++) {
		/* Class and label, hop limit, UDP checksum, congestion bits. */
		bool variant = at < 4 || at == 7 || at == 46 || at == 47 || at == 52;

		frame[14 + at] ^= 1;
		assert_int_equal(roce_parse(frame, len, &out) == ROCE_OK, variant);
		frame[14 + at] ^= 1;
	}
}

static void a_truncated_frame_is_refused_and_a_padded_one_is_not(void **state)
{
	struct roce_packet in = ping, out;
	u8 frame[ROCE_MAX_FRAME] = {};

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		size_t len;

		in.path.ipv6 = ipv6;
		len = roce_build(frame, &in);
		for (size_t cut = 1; cut < len; cut++) {
			u8 *exact = g_memdup2(frame, cut);

			assert_int_not_equal(roce_parse(exact, cut, &out), ROCE_OK);
			g_free(exact);
		}
		assert_int_equal(roce_parse(frame, len + 9, &out), ROCE_OK);
		assert_int_equal(out.len, 4);
	}
}

static void rnr_codes_give_the_standard_delays(void **state)
{
	assert_int_equal(roce_rnr_delay_ns(0), 655360000);
	assert_int_equal(roce_rnr_delay_ns(1), 10000);
	assert_int_equal(roce_rnr_delay_ns(2), 20000);
	assert_int_equal(roce_rnr_delay_ns(3), 30000);
	assert_int_equal(roce_rnr_delay_ns(12), 640000);
	assert_int_equal(roce_rnr_delay_ns(31), 491520000);
}

static const struct CMUnitTest rnic_packet[] = {
	cmocka_unit_test(a_known_packet_has_its_known_bytes_and_icrc),
	cmocka_unit_test(every_opcode_survives_building_and_parsing),
	cmocka_unit_test(the_icrc_covers_all_but_what_routers_change),
	cmocka_unit_test(a_truncated_frame_is_refused_and_a_padded_one_is_not),
	cmocka_unit_test(rnr_codes_give_the_standard_delays),
};

TEST_SUITE(rnic_packet)
