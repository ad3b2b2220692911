// SPDX-License-Identifier: GPL-2.0
#include "test.h"

static const struct {
	const char *name;
	int (*run)(char **args);
	int arguments;
	const char *usage;
} commands[] = {
	{ "survey", survey_main, 0, ": use every verb, and print each result" },
	{ "survey-lts", survey_lts_main, 0, ": the same, for the verbs of Linux 6.12" },
	{ "extended", extended_main, 0, ": fixed-size WQEs and the memory-management queue" },
	{ "mended", mended_main, 1, " NAME: check one thing that Linux 7.3 gets wrong" },
	{ "isolation", isolation_main, 0, ": use the resources of another context" },
	{ "doorbells", doorbells_main, 1, " COUNT: map that many doorbell pages, and fill them" },
	{ "refusals", refusals_main, 0, ": send a list of bad commands" },
	{ "malformed", malformed_main, 2, " SEED COUNT: send commands damaged at random" },
	{ "killed", killed_main, 2, " SEED COUNT: kill a program at each step, then at random" },
	{ "firmware", firmware_main, 0, ": refuse each firmware command of a program in turn" },
	{ "removal", removal_main, 1, " rc|raw: post until the device goes away" },
	{ "unplugged", unplugged_main, 0, ": register memory once a second until the device goes" },
	{ "reuse", reuse_main, 0, ": destroy an RSS QP under traffic, and reuse its CQ ids" },
	{ "race", race_main, 1, " COUNT: destroy CQs while their interrupts arrive" },
	{ "cqs", cqs_main, 2, " COUNT SECONDS: hold CQs that long, and time their destruction" },
};

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (size_t i = 0; i < COUNT(commands); i++)
		if (argc == 2 + commands[i].arguments && !strcmp(argv[1], commands[i].name))
			return commands[i].run(argv + 2);

	for (size_t i = 0; i < COUNT(commands); i++)
		fprintf(stderr, "uverbs-test %s%s\n", commands[i].name, commands[i].usage);
	return 2;
}
