/*
 * File systems whose requests wait until the test's loop releases them.
 *
 * A timer on the loop releases a request one turn after it first sees it. If a call waits on the loop's thread, the
 * timer cannot fire and the request is never released. After some seconds with no turn the file system answers anyway,
 * and the test fails. No test passes or fails because of how long a request takes.
 */
#ifndef GYRE_TESTS_HELD_H
#define GYRE_TESTS_HELD_H

#include "support/fixture.h"

/** Declares a suite whose tests each have a mount namespace, and the empty directories "disk" and "mnt". */
#define MOUNT_SUITE(name) TestSuite(name, .init = mounts_begin, .fini = mounts_end, .timeout = 120)

void mounts_begin(void);
void mounts_end(void);

/** What the kernel may keep of the server's responses. */
typedef enum caching {
    CACHE_NOTHING,
    CACHE_NAMES,
    CACHE_EVERYTHING,
} caching;

/** Shows "disk" at "mnt" through FUSE, or skips the test. Requests are answered at once until hold() or hang(). */
void mount_fuse(caching cached);

/** Mounts a new ext4 file system at "mnt", or skips the test. */
void mount_ext4(void);

/** Mounts another new ext4 file system, which the test unmounts, or skips the test. */
void mount_ext4_at(const char *directory);

void mount_tmpfs(void);
void unmount(void);

/** From now on each FUSE request waits until the loop has turned. */
void hold(void);

/** From now on FUSE requests wait until hold() or stop_holding(). */
void hang(void);

/** Freezes the ext4 file system, so that whatever changes it waits until stop_holding(). */
void freeze(void);

/** Runs the loop until a request waits. */
void wait_until_held(void);

/** @return How many requests have had to wait since the last stop_holding(). */
unsigned requests_held(void);

/** Gives the calls that have started enough turns to get as far as they can. */
void turn_many_times(void);

/** As RUN_UNTIL(), for a condition that a fault would leave false for as long as the mount hangs. */
#define RUN_UNTIL_OR_FAIL(condition, what)                                                  \
    for (uint64_t end_ns_ = gyre_now_ns() + 20 * GYRE_SECOND; !(condition); run_a_little()) \
        if (gyre_now_ns() > end_ns_)                                                        \
    cr_assert_fail("%s waited for the mount", what)

/** Fails the test if the loop was blocked, and names `situation`. @return How many requests had to wait. */
unsigned stop_holding(const char *situation);

/** Runs the loop until nothing is pending, and then expects that requests had to wait and the loop did not. */
void expect_loop_stayed_free(void);

/** Releases requests with no help from the loop, each after a moment, for a test that ends its loop. */
void release_without_loop(void);

#endif
