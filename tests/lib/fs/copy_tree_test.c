#include "lib/fs/helpers.h"
#include "support/program.h"

SUITE(copy_tree);

#include <signal.h>

#define COPY_TREE EXAMPLE("copy-tree")

/* Links are compared as links: some in /usr/include lead out of it by a relative path. */
static void expect_same_trees(const char *from, const char *to)
{
    transcript compared = run_shell("list() { (cd \"$1\" && find . -printf '%%p %%y %%m %%l\\n' | sort); };"
                                    "diff -r --no-dereference '%s' '%s' && list '%s' >list && list '%s' | diff list -",
                                    from, to, from, to);
    cr_assert_str_empty(compared.output);
    cr_assert_str_empty(compared.errors);
    OK(compared.status);
}

Test(copy_tree, copies_the_system_headers_with_few_descriptors)
{
    transcript run = run_shell("ulimit -n 128 && '%s' /usr/include copy", COPY_TREE);
    cr_assert_str_empty(run.errors);
    OK(run.status);
    expect_same_trees("/usr/include", "copy");
}

Test(copy_tree, keeps_links_and_permissions)
{
    OK(run_shell("mkdir -p 'from/a b/empty' && cd from && echo text >'a b/file' && : >script && chmod 751 script &&"
                 "ln -s missing dangling && ln -s .. 'a b/up' && chmod 555 'a b'")
           .status);
    OK(run_program(ARGS(COPY_TREE, "from/", "to")).status);
    expect_same_trees("from", "to");
    OK(run_shell("chmod -R u+w .").status);
}

Test(copy_tree, reports_what_it_cannot_copy_and_copies_the_rest)
{
    OK(run_shell("mkdir from to && mkfifo from/fifo && echo new | tee from/file >from/taken && echo old >to/taken")
           .status);
    transcript run = run_program(ARGS(COPY_TREE, "from", "to"));
    IS(run.status, 1);
    cr_assert(strstr(run.errors, "from/fifo") && strstr(run.errors, "to/taken: File exists"), "%s", run.errors);
    expect_file_text("to/file", "new\n");
    expect_file_text("to/taken", "old\n");
}

Test(copy_tree, a_destination_inside_the_source_is_not_copied_into_itself)
{
    write_text_file("file", "text");
    transcript run = run_program(ARGS(COPY_TREE, ".", "inner"));
    IS(run.status, 1);
    cr_assert_not_null(strstr(run.errors, "the destination itself"));
    IS(count_names("inner"), 1);
}

Test(copy_tree, bad_arguments_make_nothing)
{
    IS(run_program(ARGS(COPY_TREE, "one")).status, 2);
    transcript run = run_program(ARGS(COPY_TREE, "missing", "to"));
    IS(run.status, 1);
    cr_assert_str_eq(run.errors, "copy-tree: cannot copy missing to to: No such file or directory\n");
    IS(count_names("."), 0);
}

Test(copy_tree, an_interrupted_copy_leaves_no_temporary_file)
{
    OK(run_shell("mkdir from && head -c 100000000 /dev/zero >from/large").status);
    const char *example = COPY_TREE;
    program copy = start_program(ARGS(example, "from", "to"));
    OK(run_shell("until ls -A to | grep -q .; do :; done").status);
    stop_program(&copy, SIGTERM);
    cr_assert_str_empty(run_shell("ls -A to | grep -v large").output);
}
