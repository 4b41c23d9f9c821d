# Each folder may include only those before it.
modules = {
  'support': ['error', 'exit', 'kernel_names', 'shared_object', 'toolkit_library', 'version', 'wording'],
  'driver': [
    'backlog', 'capture_failure', 'context', 'device', 'driver', 'event', 'host_queue', 'launch_record',
    'ordered_frees', 'owned_graph', 'pending_step', 'release_thread', 'stream', 'stream_watch',
  ],
  'memory': ['accessed_by', 'borrow', 'managed_buffer', 'memory', 'staging'],
  'kernels': [
    'builtins', 'code_image', 'compile', 'compiled_function', 'declared_types', 'function', 'kernel_attributes',
    'launch_attributes', 'module',
  ],
  'graph': [
    'adjacency_set', 'adoption', 'algorithms', 'arguments', 'callable', 'clone', 'cursor', 'flow', 'formula', 'graph',
    'graph_def', 'index_table', 'kind', 'lookup', 'node', 'node_set', 'numbers', 'param_state', 'reordering',
    'resolve', 'resolve_in_line', 'topology', 'used_conditions', 'views',
  ],
  'kinds': [
    'allocation', 'argument_bytes', 'bodies', 'comparison', 'copy', 'empty', 'event', 'feeds', 'fill', 'host',
    'kernel', 'launch_config', 'operands', 'prefetch', 'raw_words', 'repeat', 'set_condition', 'task', 'word',
  ],
  'order': [
    'access_params', 'dag', 'footprint', 'hazard_check', 'hazards', 'history', 'known_order', 'order_by_data',
    'precedence', 'start_points', 'traversal', 'user_index', 'uses',
  ],
  'program': [
    'buffer_order', 'flatten', 'op_hash', 'param_table', 'param_users', 'program', 'release_resources',
    'task_bodies', 'task_cache', 'unroll',
  ],
  'lower': ['early_starts', 'layout', 'order_conditionals', 'signal', 'transfer_kernels'],
  'patch': ['argument_patch', 'lowered_program', 'match', 'pairing', 'patch'],
  'pieces': [
    'changed_nodes', 'cut_checks', 'cutting', 'piece', 'piece_changes', 'piece_editor', 'piece_sequence',
    'spare_slots',
  ],
  'capture': [
    'capture', 'capture_guards', 'capture_summary', 'captured_functions', 'captured_work', 'native_addresses',
    'patterns', 'placeholders', 'pointer_tables', 'range_ends', 'read_graph', 'read_node', 'rebind', 'stream_capture',
  ],
  'backends/host': ['host_backend', 'host_run', 'host_work'],
  'backends/cuda': [
    'allocation_nodes', 'captured_exec', 'conditional_turns', 'cuda_backend', 'cuda_facts', 'cuda_instance',
    'device_patcher', 'direct_call', 'feeder', 'host_call', 'kernel_launch', 'launch_signal', 'live_allocations',
    'lower', 'node_params', 'operands', 'sent_arguments', 'symbol_checks', 'transfer_kernel',
  ],
  'exec': ['exec_in_pieces', 'exec_memory', 'graph_exec', 'native_graph', 'raw_pointers', 'updater', 'whole_exec'],
  'batch': ['chain_choice', 'exec_admission', 'kernel_chain', 'launch_batcher', 'runtime_launch', 'step_policy'],
  'auto': [
    'call_kinds', 'device_batches', 'done_flag', 'engine', 'engine_life', 'engine_waits', 'held_transfers', 'hooks',
    'import_watch', 'known_kernels', 'loaded_object', 'read_ahead', 'silent_kernels', 'tally', 'thunks', 'watcher',
  ],
  'record': [
    'alignment', 'buffer_keep_alive', 'call_graph', 'call_log', 'captured_transfers', 'diverted_launches',
    'intercepted_capture', 'launch_checks', 'launch_relay', 'operand_identities', 'param_values', 'recorded_memory', 'recorder', 'recording',
    'recording_captures', 'recording_copies', 'recording_watch', 'replay_cache', 'step_exec', 'step_exec_cache',
    'step_graph', 'step_launcher', 'step_watch', 'step_writer', 'step_writer_captures', 'task_state',
  ],
  'inspect': [
    'cupti', 'diff', 'dot', 'event_timer', 'flush_l2', 'measure', 'measure_updates', 'mermaid', 'print', 'profile',
    'profile_output', 'sampling', 'scene', 'text_table', 'turns', 'update_comparison',
  ],
}
sources = []
foreach folder, names : modules
  foreach name : names
    sources += folder / name + '.cpp'
  endforeach
endforeach

builtin_kernels = custom_target(
  input: 'kernels/builtin_kernels.cu',
  output: 'builtin_kernels.fatbin',
  depend_files: ['kernels/builtin_arguments.hpp', '../include/cudag/detail/number.hpp'],
  command: [nvcc, '-std=c++20', '-O2', '-fatbin', gencode_args, nvcc_werror_args,
            '-I' + meson.project_source_root() / 'include', '@INPUT@', '-o', '@OUTPUT@'],
)
sources += custom_target(
  input: builtin_kernels,
  output: 'builtin_kernels.inc',
  command: [find_program('../scripts/embed.py'), '@INPUT@', '@OUTPUT@'],
)

# Boost.Graph and range-v3 are used as headers alone, so nothing of them reaches a user's build.
boost = dependency('boost', version: '>=1.74', required: false, allow_fallback: true)
if not boost.found()
  error(fs.read('missing.txt').strip().format('Boost'))
endif
header_libraries = [boost]
# range-v3 describes itself to CMake only, in terms that new Meson warns about. So the compiler is asked first.
if not cpp.has_header('range/v3/version.hpp')
  header_libraries += dependency('range-v3', required: false, allow_fallback: true)
  if not header_libraries[1].found()
    error(fs.read('missing.txt').strip().format('range-v3'))
  endif
endif

# A subproject's default_options do not always reach it.
library_options = ['cpp_std=c++20']
units = get_option('single_unit') ? 1 : get_option('library_units')
if units > 0
  library_options += ['unity=on', 'unity_size=@0@'.format(sources.length() / units + 2)]
endif

version_parts = meson.project_version().split('.')
assert(
  fs.read('../include/cudag/version.hpp').contains(
    'MAJOR @0@\n#define CUDAG_VERSION_MINOR @1@\n#define CUDAG_VERSION_PATCH @2@\n'.format(
      version_parts[0],
      version_parts[1],
      version_parts[2],
    ),
  ),
  'cudag/version.hpp and meson.build name different versions',
)

# Clang 19 warns of what older libstdc++ and Boost use inside their own headers.
quiet_headers = cpp.get_id() == 'clang' ? ['-Wno-deprecated-declarations'] : []

public_include = include_directories('../include')
cudag = library(
  'cudag',
  sources,
  include_directories: public_include,
  dependencies: [cuda_headers, cupti_headers, dependency('threads'), dependency('dl'), header_libraries],
  gnu_symbol_visibility: 'inlineshidden',
  # Calls inside the library go straight to their targets, and may be inlined.
  cpp_args: ['-fno-semantic-interposition', quiet_headers],
  link_args: [
    '-Wl,-Bsymbolic-functions',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # Its threads and the driver's callbacks may outlast the plugin that loaded it.
    '-Wl,-z,nodelete',
  ],
  link_depends: 'exports.map',
  override_options: library_options,
  version: meson.project_version(),
  # Source keeps working from release to release, and binaries only within a minor one.
  soversion: '@0@.@1@'.format(version_parts[0], version_parts[1]),
  # A parent's installed programs need the shared library, and nothing else.
  install: not meson.is_subproject() or get_option('default_library') != 'static',
)

# Before 1.4, Meson does not track what a .cu file includes, and would link a stale object with a new library. It does
# configure again when a file that run_command was given changes, and compiles again when a flag does.
header_stamp = []
if meson.version().strip().version_compare('<1.4') # Unstripped, this would change which features Meson allows.
  headers = run_command('find', '../include', '-name', '*.hpp', check: true).stdout().split()
  checksum = run_command('sh', '-c', 'cat "$@" | cksum', 'sh', headers, check: true).stdout().split()[0]
  header_stamp = '-DCUDAG_HEADER_STAMP=' + checksum
endif

cudag_dep = declare_dependency(
  link_with: cudag,
  include_directories: public_include,
  compile_args: header_stamp,
  dependencies: cuda_headers,
)
meson.override_dependency('cudag', cudag_dep)
