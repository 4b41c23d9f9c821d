# shellcheck shell=bash
# The stages of .ci/run. A stage passes, fails, or exits with 77 to be counted as skipped.

# Longest first, so that the processors finish together.
# shellcheck disable=SC2034
stages=(tests sanitizers lint threads installed headers oldest_toolkit subproject python layers docs compile_time)
out=$PWD/build-ci

clang='clang++-19'
export ASAN_OPTIONS=protect_shadow_gap=0 # Where there is a driver, it maps memory in that gap.
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1

# The README's test command, then whatever it did not build: GCC and nvcc, with no warnings.
stage_tests() {
  local command=(scripts/test -Dwerror=true -Doptimization=0 -Dbenchmarks=enabled -Dgpu_architectures=90-real
    -Dsingle_unit=true)
  # Its closing count is dropped, since it is part of the one that ends the run.
  BUILD_DIR=$out/tests "${command[@]}" | sed '/^[0-9]* passed, /d'
  ninja -C "$out/tests"
}

# Sets up the tests with Clang as the only host compiler, and the library as one static unit.
# usage: configure_sanitized FOLDER FLAG...
configure_sanitized() {
  local folder=$1 flags=(-gline-tables-only -D_GLIBCXX_ASSERTIONS "${@:2}")
  # nvcc's own wrapper for a lambda without captures has a deprecated copy constructor, and it writes
  # some designated initializers in GNU's old style.
  local through_nvcc=("${flags[@]/#/-Xcompiler=}" -Xcompiler=-Wno-deprecated-copy -Xcompiler=-Wno-gnu-designator)
  # Through the environment, since Meson 1.7 fails on -Dcuda_link_args for a language that is added late.
  export NVCC_CCBIN=$clang NVCC_APPEND_FLAGS="${through_nvcc[*]}"
  CXX=$clang configure "$folder" --buildtype=plain --default-library=static -Dwerror=true -Dsingle_unit=true \
    -Dgpu_architectures=75-virtual -Dauto_features=disabled -Dtests=enabled \
    -Dcpp_args="${flags[*]}" -Dcpp_link_args="${flags[*]}"
}

# The CPU tests under ASan and UBSan. The same library, with its coverage counters, serves the fuzzer.
stage_sanitizers() {
  local folder=$out/sanitizers flags=(-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
  configure_sanitized "$folder" "${flags[@]}" -fsanitize=fuzzer-no-link
  meson test -C "$folder" --suite cpu --print-errorlogs --timeout-multiplier 2

  "$clang" -std=c++20 -Wall -Wextra -Werror -gline-tables-only "${flags[@]}" -fsanitize=fuzzer -Iinclude -Itest \
    -isystem "$CUDA_PATH/include" test/fuzz/calls_fuzzer.cpp "$folder/lib/libcudag.a" -o "$folder/calls_fuzzer"
  "$folder/calls_fuzzer" -seed=1 -runs=20000 -max_total_time=30 -timeout=60 -len_control=0 -max_len=512 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$folder/"
}

# The CPU cases tagged [threads] under TSan. Only the units that have such a case are compiled.
stage_threads() {
  local folder=$out/threads sources units objects catch2
  mapfile -t sources < <(grep -rF '[threads]"' test | grep -vF '[gpu]' | cut -d: -f1 | uniq)
  if ((${#sources[@]} == 0)); then
    echo "no test is tagged [threads]"
    return 1
  fi
  configure_sanitized "$folder" -fsanitize=thread
  # A file leads to its object either directly or through the unit that includes it.
  sources=("${sources[@]/#/../../}" ../../test/support/main.cpp)
  mapfile -t units < <(ninja -C "$folder" -t query "${sources[@]}" | grep -oE '[^ ]*_unit\.(cu|cpp)$')
  mapfile -t objects < <(ninja -C "$folder" -t query "${sources[@]}" "${units[@]}" | grep -o '[^ ]*\.o$' | sort -u)
  ninja -C "$folder" lib/libcudag.a "${objects[@]}"
  read -ra catch2 <<<"$(pkg-config --libs catch2)"
  cd "$folder" || return
  nvcc "${objects[@]}" lib/libcudag.a "${catch2[@]}" -o threads_test
  timeout 300 ./threads_test '[threads]'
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
  find include -name '*.hpp' -printf '%P\0' | xargs -0 -P "$(nproc)" -I{} \
    g++ -std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Werror -Iinclude -isystem "$CUDA_PATH/include" \
    -include {} -xc++ /dev/null
  test/consumers/headers/run
}

stage_installed() { test/consumers/run installed; }
stage_subproject() { test/consumers/run subproject; }
stage_oldest_toolkit() { test/consumers/run oldest_toolkit; }
stage_compile_time() { test/consumers/compile_time.py -Iinclude; }

stage_docs() {
  scripts/check-snippets
  BUILD_DIR=$out/reference scripts/reference
}
