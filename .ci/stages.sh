# shellcheck shell=bash
# The stages of .ci/run. A stage passes, fails, or exits with 77 to be counted as skipped.

# Longest first, so that the processors finish together.
# shellcheck disable=SC2034
stages=(tests lint installed headers threads newest oldest fuzz python layers docs compile_time)
out=$PWD/build-ci

clang='clang++-19'
sanitized=(-D_GLIBCXX_ASSERTIONS -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
export ASAN_OPTIONS=protect_shadow_gap=0 # Where there is a driver, it maps memory in that gap.
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1
# The compilers spend a tenth of their time in page faults, and huge pages spare them most of those.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1

# The README's test command, then whatever it did not build: GCC and nvcc, with no warnings, under ASan and UBSan.
# nvcc is slow, so this is the one build of the tests.
stage_tests() {
  # UBSan's checks of each pointer would add minutes. ASan finds the wild ones, and the fuzzer has those checks.
  local flags=("${sanitized[@]}" -fno-sanitize={null,alignment,pointer-overflow})
  # These change how long GCC takes, and not what is checked.
  flags+=(-pipe --param=asan-instrumentation-with-call-threshold=0 --param=ggc-min-heapsize=2000000)
  local cuda_flags=("${flags[@]}" -fno-sanitize=vptr)
  export ASAN_OPTIONS+=:quarantine_size_mb=32
  # Through the environment, since Meson 1.7 fails on -Dcuda_link_args for a language that is added late.
  export NVCC_APPEND_FLAGS="-DCATCH_CONFIG_FAST_COMPILE ${cuda_flags[*]/#/-Xcompiler=}"
  local command=(scripts/test -Dwerror=true -Doptimization=0 -Dbenchmarks=enabled -Dgpu_architectures=90-real
    -Dsingle_unit=true -Dcpp_args="-DCATCH_CONFIG_FAST_COMPILE ${flags[*]}" -Dcpp_link_args="${sanitized[*]}")
  # Its closing count is dropped, since it is part of the one that ends the run.
  BUILD_DIR=$out/tests "${command[@]}" | sed '/^[0-9]* passed, /d'
  ninja -C "$out/tests"
}

# Builds the library alone with Clang, as one static unit, and sets `flags` for a program that links it.
# usage: build_with_clang FOLDER FLAG...
build_with_clang() {
  local folder=$1
  flags=(-gline-tables-only "${@:2}")
  CXX=$clang configure "$folder" --buildtype=plain --default-library=static -Dwerror=true -Dsingle_unit=true \
    -Dgpu_architectures=75-virtual -Dauto_features=disabled -Dcpp_args="${flags[*]}" -Dcpp_link_args="${flags[*]}"
  ninja -C "$folder"
  flags+=(-Wall -Wextra -Werror)
}

stage_fuzz() {
  local folder=$out/fuzz flags
  build_with_clang "$folder" "${sanitized[@]}" -fsanitize=fuzzer-no-link
  "$clang" -std=c++20 "${flags[@]}" -fsanitize=fuzzer -Iinclude -Itest -isystem "$CUDA_PATH/include" \
    test/fuzz/calls_fuzzer.cpp "$folder/lib/libcudag.a" -o "$folder/calls_fuzzer"
  "$folder/calls_fuzzer" -seed=1 -runs=20000 -max_total_time=30 -timeout=60 -len_control=0 -max_len=512 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$folder/"
}

# The CPU cases tagged [threads] under TSan, with Clang as nvcc's host compiler. Their files make one unit.
stage_threads() {
  local folder=$out/threads flags sources catch2
  mapfile -t sources < <(grep -rF '[threads]"' test | grep -vF '[gpu]' | cut -d: -f1 | sort -u)
  if ((${#sources[@]} == 0)); then
    echo "no test is tagged [threads]"
    return 1
  fi
  build_with_clang "$folder" -D_GLIBCXX_ASSERTIONS -fsanitize=thread
  test/support/write_unit.py "$folder/unit.cu" "${sources[@]}"
  read -ra catch2 < <(pkg-config --cflags --libs catch2)
  # nvcc's own wrapper for a lambda without captures has a deprecated copy constructor, and it writes
  # some designated initializers in GNU's old style.
  flags+=(-Wno-deprecated-copy -Wno-gnu-designator)
  nvcc -ccbin "$clang" -std=c++20 --extended-lambda -arch=compute_75 "${flags[@]/#/-Xcompiler=}" -Iinclude -Itest \
    -Itest/backends "$folder/unit.cu" test/support/main.cpp "$folder/lib/libcudag.a" "${catch2[@]}" \
    -o "$folder/threads_test"
  timeout 300 "$folder/threads_test" '[threads]'
}

stage_lint() { scripts/lint; }
stage_layers() { scripts/check-layers; }

# The Python files, but for those that .ci/untyped-python lists. Tests need no types.
stage_python() {
  local tools=$out/python-tools files typed
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --requirement .ci/requirements.txt
  mapfile -t files < <(
    { git ls-files '*.py' && git grep -lI '^#!/usr/bin/env python'; } | sort -u | grep -vxFf .ci/untyped-python
  )
  mapfile -t typed < <(printf '%s\n' "${files[@]}" | grep -v '^test/')
  "$tools/bin/ruff" check --no-cache "${files[@]}"
  "$tools/bin/ruff" format --no-cache --check "${files[@]}"
  MYPYPATH=bench "$tools/bin/mypy" --cache-dir "$out/mypy" --strict --allow-untyped-calls \
    --follow-imports=silent --scripts-are-modules "${typed[@]}"
}

# Every public header compiles alone under plain g++, and in the files that users write.
stage_headers() {
  find include -name '*.hpp' -not -path '*/detail/*' -printf '%P\0' | xargs -0 -P "$(nproc)" -I{} \
    g++ -std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Werror -Iinclude -isystem "$CUDA_PATH/include" \
    -include {} -xc++ /dev/null
  test/consumers/headers/run
}

stage_installed() { test/consumers/run installed; }
stage_oldest() { test/consumers/run oldest; }
stage_newest() { test/consumers/run newest; }
stage_compile_time() { env -u GLIBC_TUNABLES test/consumers/compile_time.py -Iinclude; }

stage_docs() {
  scripts/check-snippets
  scripts/check-links
  scripts/check-reference
  BUILD_DIR=$out/reference scripts/reference
}
