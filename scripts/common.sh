# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the project.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Where to look for an nvcc when PATH has none that serves.
named_toolkit=$(realpath --canonicalize-missing --no-symlinks -- "${CUDA_PATH:-${CUDA_HOME:-/usr/local/cuda}}")

# Puts nvcc on PATH if it is not there, and exports its toolkit as CUDA_PATH. Fails if there is none.
locate_toolkit() {
  command -v nvcc >/dev/null || PATH=$named_toolkit/bin:$PATH
  command -v nvcc >/dev/null || return
  # The nvcc on PATH may be a wrapper.
  CUDA_PATH=$(dirname "$(nvcc --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ _HERE_=//p')")
  export CUDA_PATH
}

find_toolkit() {
  locate_toolkit || { cat meson/toolkit/missing.txt >&2 && exit 1; }
}

# configure FOLDER [MESON_OPTION...] sets up a build folder, or changes the options of one.
configure() {
  local folder=$1 again=() output
  shift
  [[ -f $folder/meson-private/coredata.dat ]] && again=(--reconfigure)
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
