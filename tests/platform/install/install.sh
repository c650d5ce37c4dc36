#!/bin/sh
# Builds, installs and uses gyre outside this tree, as users and packagers do. Later checks use what earlier ones made.
set -eu
# shellcheck source=tests/platform/install/check.sh
. "$(dirname "$0")/check.sh"

unset MAKEFLAGS MAKELEVEL MFLAGS BUILD PREFIX LIBDIR DESTDIR DIR PORT SUITES TEST_FLAGS LD_LIBRARY_PATH
version=$(sed -n 's/^#define GYRE_VERSION "\(.*\)"/\1/p' include/gyre/result.h)
unpacked=$scratch/gyre-$version
prefix=$scratch/prefix
stage="$scratch/staging area"
libraries="gyre $(find lib -name build.mk -exec sed -n 's/^ADD_ONS += /gyre-/p' {} + | paste -sd ' ')"
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"

# The flags leave marks that a check looks for.
make_in() {
    make -s -j"$(nproc)" CFLAGS='-O0 -frecord-gcc-switches' LDFLAGS=-Wl,-z,now LDCONFIG=true -C "$@"
}

# compile COMPILER PKG-CONFIG-ARGUMENTS ARGUMENT...
compile() {
    compiler=$1
    # shellcheck disable=SC2086 # One word per argument.
    flags=$(pkg-config --cflags --libs $2)
    shift 2
    # shellcheck disable=SC2086
    "$compiler" -Wall -Wextra -Werror "$@" $flags
}

# programs_of PAGE FOLDER: writes each C or C++ block that has a main() to FOLDER/LINE.c or .cpp, where LINE is its line.
programs_of() {
    mkdir -p "$2"
    awk -v folder="$2" '
        /^```c(pp)?$/ { file = folder "/" NR "." substr($0, 4); code = "#line " NR + 1 " \"" FILENAME "\"\n"; next }
        /^```/ { if (file && code ~ /int main/) printf "%s", code >file; file = "" }
        file { code = code $0 "\n" }' "$1"
}

# first_program_of PAGE FILE
first_program_of() {
    programs_of "$1" "$scratch/first/$1"
    cp "$(find "$scratch/first/$1" -name '*.c' | sort -V | head -n 1)" "$2"
}

# Starts a server for the rest of the check, and sets `address` to the one that it prints.
start() {
    rm -f "$scratch/ready"
    mkfifo "$scratch/ready"
    timeout 60 "$@" >"$scratch/ready" 2>&1 &
    server=$!
    trap 'kill $server' EXIT
    address=$(grep -om 1 '[^ ]*127\.0\.0\.1:[0-9]*' "$scratch/ready")
}

# `timeout` would pass a signal on twice, which means "stop at once".
stop() {
    trap - EXIT
    kill "$(tr -d ' ' <"/proc/$server/task/$server/children")"
    wait "$server"
}

expect_echo() {
    start "$@"
    # shellcheck disable=SC2016 # For bash, which can connect.
    reply=$(timeout 30 bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && echo hello >&3 && head -n 1 <&3' "${address##*:}")
    [ "$reply" = hello ]
    stop
}

expect_a_working_prefix() {
    start "$1/bin/gyre-serve" lib/docs --port 0
    curl -sSf --noproxy '*' "$address/loop.md" | cmp - lib/docs/loop.md
    stop
    PKG_CONFIG_PATH=$1/lib/pkgconfig
    compile cc gyre "$scratch/a.c" -o "$scratch/a.out"
    expect_echo env LD_LIBRARY_PATH="$1/lib" "$scratch/a.out" 127.0.0.1:0
}

the_tarball_installs_a_working_server_and_library() {
    make -s dist BUILD="$scratch"
    tar -xzf "$scratch/gyre-$version.tar.gz" -C "$scratch"
    make_in "$unpacked" install PREFIX="$prefix"
    expect_a_working_prefix "$prefix"
}

make_demo_serves_the_manual() {
    start make -s -C "$unpacked" demo
    curl -sSf --noproxy '*' "$address/" | grep loop.md
}

the_users_flags_reach_every_library_and_tool() {
    for file in "$prefix"/lib/*.so "$prefix"/bin/*; do
        readelf -d "$file" | grep BIND_NOW
        readelf -p .GCC.command.line "$file" | grep -e -O0
    done
}

pkg_config_chooses_the_debug_libraries() {
    for name in $libraries; do
        pkg-config --libs "$name-debug" | tr ' ' '\n' | grep '^-lgyre' | grep -v -e '-debug$' | expect_silence
        readelf -d "$prefix/lib/lib$name-debug.so" | grep 'NEEDED.*libgyre' | grep -v -e '-debug\.so' | expect_silence
    done
    compile cc gyre-http-debug tests/lib/debug/mistakes.c -o "$scratch/a.out"
    LD_LIBRARY_PATH=$prefix/lib "$scratch/a.out" second_close 2>&1 | grep '^gyre: gyre_stream_close'
}

sonames_hold_the_minor_version_and_the_core_needs_only_liburing_and_libc() {
    for name in $libraries; do
        readelf -d "$prefix/lib/lib$name.so" | grep -F "soname: [lib$name.so.${version%.*}]"
        [ "$(readlink "$prefix/lib/lib$name.so.${version%.*}")" = "lib$name.so.$version" ]
    done
    readelf -d "$prefix/lib/libgyre.so" | grep NEEDED | grep -vE '\[(liburing|libc|ld-linux.*)\.so' | expect_silence
}

the_libraries_export_exactly_what_the_headers_declare() {
    printf '#include "%s"\n' "$prefix"/include/gyre/*.h | cc -I"$prefix/include" -E -P -x c - | grep -v '^typedef' |
        grep -oE '\bgyre_[a-z0-9_]+\(' | tr -d '(' | sort -u >"$scratch/declared"
    for name in $libraries; do
        nm -D --defined-only --format=just-symbols "$prefix/lib/lib$name.so"
    done | sort | diff "$scratch/declared" -
}

the_archives_define_no_name_that_a_program_might() {
    nm -g --defined-only --format=just-symbols "$prefix"/lib/*.a >"$scratch/defined"
    grep -vE '^(gyre_|_\.stapsdt)|:$' "$scratch/defined" | expect_silence
}

# Each program refers to all that its library exports, so it links only if pkg-config names every dependency.
each_library_links_shared_and_static_by_pkg_config() {
    for name in $libraries; do
        nm -D --defined-only --format=just-symbols "$prefix/lib/lib$name.so" >"$scratch/exports"
        {
            sed 's/.*/void &(void);/' "$scratch/exports"
            echo "void (*all[])(void) = {$(tr '\n' , <"$scratch/exports")};"
            echo 'void gyre_now_ns(void); int main(void) { gyre_now_ns(); }'
        } >"$scratch/all.c"
        [ "$(pkg-config --modversion "$name")" = "$version" ]
        compile cc "$name" "$scratch/all.c" -o "$scratch/shared"
        LD_LIBRARY_PATH=$prefix/lib "$scratch/shared"
        # Debian has no static form of the Kerberos libraries that libpq needs.
        [ "$name" != gyre-postgres ] || continue
        compile cc "--static $name" -static "$scratch/all.c" -o "$scratch/static"
        "$scratch/static"
    done
    compile cc "--static gyre" -static "$scratch/a.c" -o "$scratch/a.out"
    expect_echo "$scratch/a.out" 127.0.0.1:0
}

# The array begins in the stack of the fiber that sleeps, two stacks' sizes below its own.
a_frame_larger_than_a_fibers_stack_crashes_and_reaches_no_other_fiber() {
    cat >"$scratch/frame.c" <<'END'
#include <gyre.h>
#include <string.h>
static void rest(void *arg) { (void)arg; gyre_fiber_sleep(GYRE_MILLISECOND); }
static void overflow(void *text) { char array[550000]; strcpy(array, text); }
int main(int argc, char **argv) {
    gyre_loop *loop;
    return gyre_loop_create(NULL, &loop) || gyre_fiber_spawn(loop, rest, NULL, NULL, NULL, NULL) ||
           gyre_fiber_spawn(loop, overflow, argv[argc - 1], NULL, NULL, NULL) || gyre_loop_run(loop);
}
END
    compile cc gyre "$scratch/frame.c" -o "$scratch/a.out"
    ended=0
    LD_LIBRARY_PATH=$prefix/lib prlimit --core=0 "$scratch/a.out" || ended=$?
    [ $ended = 139 ]
}

# The C start-up files are left out, since Debian's claim nothing and would hide what gyre's objects claim.
a_hardened_build_claims_no_shadow_stack() {
    case $(uname -m) in
    x86_64) flag=-fcf-protection=full claim='x86 feature: IBT' ;;
    aarch64) flag=-mbranch-protection=standard claim='AArch64 feature: BTI, PAC' ;;
    *) echo "[SKIP] $check: this processor has no shadow stack" && return ;;
    esac
    make -s -j"$(nproc)" BUILD="$scratch/hardened" CFLAGS="-O0 $flag" "$scratch/hardened/lib/libgyre.a"
    ld -r --whole-archive "$scratch/hardened/lib/libgyre.a" -o "$scratch/hardened.o"
    readelf -n "$scratch/hardened.o" | grep -E "Properties: $claim\$"
}

each_header_compiles_alone_as_c11_and_as_cpp() {
    for header in "$prefix"/include/gyre.h "$prefix"/include/gyre/*.h; do
        printf '#include "%s"\n' "$header" "$header" >"$scratch/${header##*/}.c"
    done
    cc -std=c11 -Wall -Wextra -Wpedantic -Werror -I"$prefix/include" -fsyntax-only "$scratch"/*.h.c
    c++ -std=c++11 -Wall -Wextra -Wpedantic -Werror -I"$prefix/include" -fsyntax-only -x c++ "$scratch"/*.h.c
}

every_function_and_both_macro_styles_work_from_cpp() {
    {
        printf '#include "%s"\n' "$prefix"/include/gyre/*.h
        echo "void *all[] = {$(sed 's/.*/(void *)&,/' "$scratch/declared")};"
        cat <<'END'
int main() {
    static gyre_loop *loop;
    static int status = 1;
    if (gyre_loop_create(nullptr, &loop) < 0)
        return 1;
    int spawned = gyre_fiber_spawn(loop, [](void *) {
        status = gyre_await(gyre_promise_wait, gyre_async(loop, gyre_sleep, loop, 1)).status;
    }, nullptr, nullptr, nullptr, nullptr);
    return spawned || gyre_loop_run(loop) || gyre_loop_destroy(loop) || status;
}
END
    } >"$scratch/all.cc"
    compile c++ "$libraries" "$scratch/all.cc" -o "$scratch/shared"
    LD_LIBRARY_PATH=$prefix/lib "$scratch/shared"
}

cmake_builds_the_readmes_program_with_the_readmes_lines() {
    mkdir "$scratch/cmake"
    first_program_of README.md "$scratch/cmake/hello.c"
    {
        printf '%s\n' 'cmake_minimum_required(VERSION 3.13)' 'project(hello C)' 'add_executable(hello hello.c)'
        # shellcheck disable=SC2016 # These are Markdown's backticks.
        sed -n '/^```cmake$/,/^```$/{/^```/!p}' README.md
    } >"$scratch/cmake/CMakeLists.txt"
    cmake -S "$scratch/cmake" -B "$scratch/cmake/build"
    cmake --build "$scratch/cmake/build"
    start env LD_LIBRARY_PATH="$prefix/lib" "$scratch/cmake/build/hello" --port 0
    reply=$(curl -sSf --noproxy '*' -d hi "${address%/}/hello/Ada")
    [ "$reply" = 'Hello, Ada! You sent 2 bytes.' ]
    stop
}

every_program_in_the_docs_builds() {
    for page in $(pages); do
        programs_of "$page" "$scratch/programs/$page"
    done
    find "$scratch/programs" -type f >"$scratch/list"
    [ "$(wc -l <"$scratch/list")" = "$(pages | xargs cat | grep -c '^int main')" ]
    while read -r program; do
        case $program in
        *.c) compile cc "$libraries" "$program" -o "$scratch/a.out" ;;
        *) compile c++ "$libraries" -std=c++20 "$program" -o "$scratch/a.out" ;;
        esac
    done <"$scratch/list"
}

each_tool_has_a_clean_man_page_with_all_its_options() {
    for tool in "$prefix"/bin/*; do
        groff -man -ww -z "$prefix/share/man/man1/${tool##*/}.1" 2>&1 | expect_silence
        groff -man -Tascii -P-cbou "$prefix/share/man/man1/${tool##*/}.1" >"$scratch/page"
        for option in --help $("$tool" --help | grep -oE '^ +--[a-z0-9-]+'); do
            grep -E "^ +$option( |\$)" "$scratch/page"
        done
    done
}

destdir_stages_the_same_files_and_uninstall_removes_only_them() {
    (umask 077 && make_in "$unpacked" install DESTDIR="$stage" PREFIX=/opt/gyre)
    [ "$(cd "$stage/opt/gyre" && find . | sort)" = "$(cd "$prefix" && find . | sort)" ]
    find "$stage/opt/gyre" ! -perm -o=r | expect_silence
    [ "$(PKG_CONFIG_PATH=$stage/opt/gyre/lib/pkgconfig pkg-config --variable=libdir gyre)" = /opt/gyre/lib ]
    touch "$stage/opt/gyre/lib/libgyre-other.so"
    make_in "$unpacked" uninstall DESTDIR="$stage" PREFIX=/opt/gyre
    [ "$(find "$stage" ! -type d)" = "$stage/opt/gyre/lib/libgyre-other.so" ]
}

a_prefix_may_have_a_space() {
    make_in "$unpacked" install PREFIX="$scratch/my tools"
    PKG_CONFIG_PATH="$scratch/my tools/lib/pkgconfig" pkg-config --cflags --libs gyre |
        xargs cc "$scratch/a.c" -o "$scratch/spaced"
    expect_echo env LD_LIBRARY_PATH="$scratch/my tools/lib" "$scratch/spaced" 127.0.0.1:0
}

a_relative_prefix_is_refused() {
    make_in "$unpacked" install PREFIX=here 2>&1 | grep 'must be absolute'
}

# pkg-config sees only liburing and criterion, so nothing else reaches a link line.
a_clone_without_the_add_ons_packages_builds_and_tests_the_core() {
    git -C "$unpacked" init -q
    git -C "$unpacked" add -A
    git -C "$unpacked" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm Import
    git clone -q "file://$unpacked" "$scratch/clone"
    mkdir "$scratch/few"
    for name in liburing criterion; do
        printf 'Name: %s\nDescription:\nVersion: %s\nCflags: %s\nLibs: %s\n' $name "$(pkg-config --modversion $name)" \
            "$(pkg-config --cflags $name)" "$(pkg-config --libs $name)" >"$scratch/few/$name.pc"
    done
    export PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR="$scratch/few"
    make_in "$scratch/clone" test-programs install PREFIX="$scratch/core" >"$scratch/said"
    for name in crypto dns http-client postgres; do
        grep "^libgyre-$name and its programs are left out: .* (lib.*-dev) is missing" "$scratch/said"
    done
    (cd "$scratch/core" && find .) | grep -E 'http.client|tls|crypto|dns|postgres' | expect_silence
    make_in "$scratch/clone" test-plain SUITES='loop echo'
    expect_echo "$scratch/core/bin/gyre-echo" --port 0
}

the_clone_installs_everything_once_the_packages_are_there() {
    make_in "$scratch/clone" install PREFIX="$scratch/cloned"
    expect_a_working_prefix "$scratch/cloned"
}

# The echo server, which needs only the core library.
first_program_of lib/docs/cores.md "$scratch/a.c"

run_checks the_tarball_installs_a_working_server_and_library \
    make_demo_serves_the_manual \
    the_users_flags_reach_every_library_and_tool \
    pkg_config_chooses_the_debug_libraries \
    sonames_hold_the_minor_version_and_the_core_needs_only_liburing_and_libc \
    the_libraries_export_exactly_what_the_headers_declare \
    the_archives_define_no_name_that_a_program_might \
    each_library_links_shared_and_static_by_pkg_config \
    a_frame_larger_than_a_fibers_stack_crashes_and_reaches_no_other_fiber \
    a_hardened_build_claims_no_shadow_stack \
    each_header_compiles_alone_as_c11_and_as_cpp \
    every_function_and_both_macro_styles_work_from_cpp \
    cmake_builds_the_readmes_program_with_the_readmes_lines \
    every_program_in_the_docs_builds \
    each_tool_has_a_clean_man_page_with_all_its_options \
    destdir_stages_the_same_files_and_uninstall_removes_only_them \
    a_prefix_may_have_a_space \
    a_relative_prefix_is_refused \
    a_clone_without_the_add_ons_packages_builds_and_tests_the_core \
    the_clone_installs_everything_once_the_packages_are_there
