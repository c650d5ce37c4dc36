/* What the file workloads of all libraries share. */
#ifndef GYRE_BENCH_FILES_H
#define GYRE_BENCH_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Opens the row's first file: for O_DIRECT in the variant "direct", and without read-ahead. */
int open_first_file(void);

/** In the variant "cold", drops the file from the page cache while the clocks are paused. */
void cool_file(int fd);

/** @return Where to read next: every block of the file once, in scattered order, and then again. */
uint64_t next_block_offset(void);

/** Room for one block, aligned for O_DIRECT. */
void *allocate_block(void);

/** These make a file that has no name: an empty one, or one that holds the pattern's first block. */
int open_log(void);
int open_private_block(void);

/** @return The record that comes next in the log. */
const char *next_record(void);

/** Checks the log's size and its last record, and empties it, while the clocks are paused. */
void check_log(int fd);

/** A file that no one else touches, which starts under the first of its two names. */
typedef struct own_file {
    char names[2][48];
    bool odd;
} own_file;

/** Begins the file's next turn, the first of which is odd. Given NULL, it makes the file first. */
own_file *own_file_turn(own_file *self);

#endif
