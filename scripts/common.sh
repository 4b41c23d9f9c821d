# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the project.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Puts nvcc on PATH, and tells Meson that the libraries to use are those of the same toolkit.
find_toolkit() {
  local root=${CUDA_PATH:-${CUDA_HOME:-/usr/local/cuda}}
  command -v nvcc >/dev/null || PATH=$root/bin:$PATH
  if ! command -v nvcc >/dev/null; then
    cat meson/toolkit/missing.txt >&2
    exit 1
  fi
  CUDA_PATH=$(dirname "$(dirname "$(command -v nvcc)")")
  export CUDA_PATH
}

# configure FOLDER [MESON_OPTION...] sets up a build folder, or changes the options of one.
configure() {
  local folder=$1 again=() output
  shift
  [[ -f $folder/build.ninja ]] && again=(--reconfigure)
  if ! output=$(meson setup "${again[@]}" "$folder" "$@" 2>&1); then
    echo "$output" >&2
    return 1
  fi
}

# Prints how many tests passed, failed and were skipped in the last run in a build folder.
# A second argument names the log of a run that had a wrapper.
count_tests() {
  python3 - "$1/meson-logs/${2:-testlog}.json" <<'END'
import json, sys
results = [json.loads(line)["result"] for line in open(sys.argv[1])]
passed, skipped = results.count("OK") + results.count("EXPECTEDFAIL"), results.count("SKIP")
print(passed, len(results) - passed - skipped, skipped)
END
}
