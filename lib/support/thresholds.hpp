#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

// The numbers that choose between two correct ways for the sake of speed, or that bound a cache or a search.
// docs/performance.md says how those of lowering were measured.

namespace cudag::detail::threshold {

// Fills and copies as kernels. A unit is what one thread moves: 16 bytes if the operands are aligned to that,
// and otherwise 4 or 1.

/// Up to this many units, a kernel is as fast as the driver's fill or copy within a device, or faster.
inline constexpr std::size_t transfer_units = std::size_t{64} << 10U;
/// The same, where the units are narrower than 16 bytes. The driver's own kernels then use wider accesses.
inline constexpr std::size_t narrow_transfer_units = std::size_t{4} << 10U;
/// The driver is slow for pitched rows of up to this many bytes, however many there are.
inline constexpr std::size_t narrow_row_bytes = 64;
/// Up to this size, a kernel copies pinned memory in half the time of a copy engine, or less. A larger copy
/// gains little, and is more likely to be meant to overlap the kernels of another stream.
inline constexpr std::size_t host_copy_bytes = std::size_t{64} << 10U;
/// A store to the host of up to this size may be a flag that the host polls, so it is worth a fence.
inline constexpr std::size_t flag_bytes = 64;

// Pageable memory.

/// Up to this size, a recorder and `to_vector` move pageable memory through a block of pinned memory.
inline constexpr std::size_t staged_bytes = std::size_t{16} << 10U;
/// The pinned memory that all those blocks may take. Beyond it, the driver stages the copy.
inline constexpr std::size_t staging_pool_bytes = std::size_t{8} << 20U;

// Waiting for a launch.

/// How often a wait that polls pinned memory also asks the driver, which alone knows of a fault.
inline constexpr std::chrono::microseconds query_interval{50};
/// How long a wait spins before it begins to sleep.
inline constexpr std::chrono::milliseconds spin_time{5};
/// Each sleep lasts the time waited so far divided by this, which bounds what sleeping adds to a step.
inline constexpr int sleep_divisor = 128;

// Releasing memory and execs.

/// Stream-ordered memory whose free cannot be queued yet is parked. Beyond this many bytes, cudag waits for
/// the device and frees the memory.
inline constexpr std::size_t most_parked_bytes = std::size_t{64} << 20;
/// Freeing pinned memory waits for the device, so up to this much is kept for later allocations.
inline constexpr std::size_t spare_pinned_bytes = std::size_t{64} << 20;
/// A caller may create this many objects that are slow to destroy during one pass of the release thread. The
/// caller then waits for the pass to end, which bounds the backlog.
inline constexpr unsigned most_ahead_of_releases = 16;
/// The idle release thread polls for this many rounds of a millisecond before it sleeps. Polling takes
/// processor time, but waking the thread costs the caller a system call.
inline constexpr int idle_rounds_before_sleep = 100;

// Editing a graph.

/// Scanning a list of up to this many edges is faster than keeping a hash table of all edges.
inline constexpr std::uint32_t longest_edge_scan = 32;
/// With fewer nodes than this, finding a node by a scan is as fast as a table lookup.
inline constexpr std::uint32_t fewest_for_table = 32;
/// A lookup table is built once the scans have visited this many times the number of nodes, so that a few
/// lookups do not pay for a table.
inline constexpr std::size_t scans_per_table = 16;
/// A graph's log of edits holds this many entries, plus one for every four nodes. A reader that has fallen
/// further behind visits the whole graph.
inline constexpr std::size_t shortest_log = 256;
/// Removing a node logs each pair of a predecessor and a successor for the hazard check. With more pairs than
/// this, the whole graph is checked instead.
inline constexpr std::uint64_t most_logged_pairs = 64;
/// Every walk over a pack is recursive, and visits a shared term once for each use. Arithmetic with more
/// terms than this is therefore flattened into a formula, which is evaluated in a loop.
inline constexpr std::size_t most_arithmetic_terms = 64;
/// The results that a formula caches. An update evaluates each node with the old values and the new ones, and
/// there may be several execs.
inline constexpr std::size_t formula_results = 4;

// Ordering nodes, and checking for hazards.

/// The search for implied edges may take this many visits for each edge. An implied edge that the search
/// misses is kept, which is harmless.
inline constexpr std::int64_t budget_per_link = 32;
/// A new node needs no hazard check if its predecessor's uses of memory cover its own. That shortcut compares
/// at most this many pairs of uses.
inline constexpr std::size_t most_compared_uses = 256;
/// Up to this many changed nodes, plus an eighth of the graph, are checked one by one. For more, checking the
/// whole graph is faster.
inline constexpr std::size_t few_changed_nodes = 8;
/// The quick search for a path between two nodes gives up after this many nodes, and leaves the question to a
/// slower check.
inline constexpr std::size_t short_path_nodes = 128;
/// That search also gives up after this many edges.
inline constexpr std::size_t short_path_edges = 1024;
/// The quick hazard check visits each start of a range that a use covers. Where a use covers more starts than
/// this on average, the full check is faster.
inline constexpr std::size_t most_points_for_a_use = 16;
/// The chains that a vector clock of `Precedence` tracks. More lanes avoid more searches in a wide graph, and
/// make every vertex larger.
inline constexpr std::size_t clock_lanes = 16;
/// `Precedence` caches a path that took at least this many visits to find. A shorter search is cheap to
/// repeat.
inline constexpr std::uint32_t visits_worth_caching = 8;
/// Graph buffers are checked one at a time until that has cost this many sweeps over the program. One pass
/// for all remaining buffers is then faster.
inline constexpr std::size_t sweeps_per_pass = 8;

// Updating an exec.

/// If a `Param` has fewer users, sending each its own copy of the value is as cheap as a broadcast.
inline constexpr std::size_t fewest_for_broadcast = 8;
/// Up to this many bytes, sending all of a kernel's arguments to the device is as cheap as comparing them.
inline constexpr std::size_t most_sent_whole = 32;
/// Comparing the order of two graphs may take this many visits for each node and edge. Beyond this budget,
/// comparing would take longer than instantiating.
inline constexpr std::int64_t order_visits_per_part = 256;
/// A cached exec counts as at least this many nodes, since a small exec also takes memory and makes each
/// search longer.
inline constexpr std::size_t least_cached_nodes = 512;
/// A removed node stays in its exec or piece, disabled, which saves an instantiation but slows each launch.
/// This many are always tolerated.
inline constexpr std::size_t tolerated_removed_nodes = 32;
/// More are tolerated up to the number of nodes divided by this. The reasons that updates report call this
/// share a quarter.
inline constexpr std::size_t removed_share_divisor = 4;
/// A piece gets about this many spare nodes. A spare lets a node be inserted without an instantiation, but
/// slows each launch.
inline constexpr std::size_t spares_per_piece = 8;
/// However small a piece is, at least this many nodes lie between two spares.
inline constexpr std::size_t shortest_spare_interval = 2;

// Recording steps.

/// Without a `cache_size`, a recorder keeps execs for this many topologies. A cached exec takes memory, and
/// saves an instantiation when its topology recurs.
inline constexpr std::size_t recorder_topologies = 8;
/// Such a recorder keeps further execs while all of them together have no more than this many nodes.
inline constexpr std::size_t recorder_nodes = 65'536;
/// A set of hashes that only serve as hints is emptied at this size, which bounds its memory.
inline constexpr std::size_t most_hints = 4096;
/// Recurring work gets its own exec if at least this many calls would otherwise change their kernels. A new
/// kernel costs the driver several times as much as new arguments.
inline constexpr std::size_t fewest_calls_for_own_exec = 16;
/// The most calls that are inserted or removed to turn one step into another. A higher limit saves more
/// instantiations, and lengthens the search for an alignment.
inline constexpr std::uint32_t most_spliced = 16;
/// Aligning two steps tolerates two failed searches, and one more for each run of this many calls.
inline constexpr std::size_t calls_for_a_miss = 512;
/// Reading this many captured nodes costs about as much as one more launch. A larger capture is launched as
/// an exec of its own.
inline constexpr std::size_t nodes_for_a_launch = 24;
/// Diverting a launch has to count the capture's nodes, which takes 6 ns for each. Beyond this many, that
/// costs what capturing the launch would.
inline constexpr std::size_t most_captured_nodes = 128;
/// The graphs of captures whose launches were all diverted are released in groups of this many.
inline constexpr std::size_t empty_graphs_per_release = 32;
/// The launch configurations that are remembered as valid for one kernel. The list is scanned at each
/// diverted launch, and a forgotten one costs a trial capture.
inline constexpr std::size_t most_accepted_configs = 64;

/// What the cache counts for each node of an exec: about 10 KiB of the host's memory, and the rest on the
/// device.
inline constexpr std::size_t bytes_per_node = std::size_t{16} << 10U;

// Choosing between the stream and graphs. A launch in a stream is measured, and the other costs only gate a
// trial.

/// The share of a loop's time that may be spent on graphs that have not paid yet.
inline constexpr double trial_share = 0.03;
/// The share that may be spent on making reusable chains, out of the time of launches that a chain could have
/// taken. A chain serves any kernels and pays for itself in three launches, so this share is larger.
inline constexpr double chain_share = 0.1;
/// The share for the first trial of a step whose launches the driver need not capture. Such a trial
/// nearly always wins.
inline constexpr double promising_share = 0.1;
/// Reading the clock is a noticeable part of a step that is shorter than this. Between two timings of such a
/// loop in the stream, `untimed_steps` are not timed.
inline constexpr std::chrono::microseconds short_step{50};
inline constexpr std::size_t untimed_steps = 48;
/// About what an instantiation and its first launch take, and what each node adds.
inline constexpr std::chrono::microseconds instantiation_time{25};
inline constexpr std::chrono::microseconds instantiation_time_per_node{6};
/// What a launch in a stream is taken to cost the host until one has been measured.
inline constexpr std::chrono::microseconds assumed_launch_time{4};
/// A way is judged by so many steps, which is a whole number of rounds for loops of up to four submits.
inline constexpr std::size_t steps_per_trial = 12;
/// After graphs have won so many trials, the stream is timed again. The number then doubles.
inline constexpr std::size_t wins_before_check = 128;
/// A first step of so many calls is taken to be limited by its launches, so the next are batched without a
/// trial.
inline constexpr std::size_t fewest_calls_for_batches = 16;
/// A step of up to this many diverted launches is relayed, since its capture would cost more than it saves.
inline constexpr std::size_t most_relayed_launches = 2;
/// A recorder keeps an exec for this many relayed kernels. Any others are launched in the stream.
inline constexpr std::size_t most_relayed_kernels = 8;
/// The lengths of reusable chains lie between these.
inline constexpr std::size_t shortest_chain = 2;
inline constexpr std::size_t longest_chain = 32;
/// The number of chains of one length that take turns, since setting a running chain is slower.
inline constexpr std::size_t chains_in_turn = 3;
/// Batches that recur get chains of their own, up to these bounds on memory and on the search for a chain.
inline constexpr std::size_t most_chain_nodes = 2048;
inline constexpr std::size_t most_chains_of_a_length = 32;
/// The hashes of so many batches are kept, to tell which recur.
inline constexpr std::size_t recent_batches = 251;
/// Steps that do not recur are launched after `longest_chain` calls, and then after each so many.
inline constexpr std::size_t calls_per_batch = 128;
/// Beyond so many calls, such a step forgets those that it has launched.
inline constexpr std::size_t most_logged_calls = 4096;
/// A capture that recurs is cut at this weight, and then at each multiple of it up to the largest. A diverted
/// launch weighs 1. A captured node is usually a library's, and keeps the device waiting about
/// `captured_node_weight` times as long.
inline constexpr std::size_t first_cut_weight = 512;
inline constexpr std::size_t largest_cut_weight = 1536;
inline constexpr std::size_t captured_node_weight = 64;

// cudag-auto.

/// The lengths of the chains that are made with the context.
inline constexpr std::array<std::size_t, 15> first_chains{2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 16, 32, 32, 32};
/// The device is idle after a wait, so the first batch is sent at this length. The length then doubles.
inline constexpr std::size_t first_batch_after_wait = 8;
/// How often the watching thread looks at the held launches. It sends them if no call has come since its last
/// look, or if it has seen them `looks_per_batch` times.
inline constexpr std::chrono::microseconds look_interval{10};
inline constexpr unsigned looks_per_batch = 4;
/// That thread sleeps after so many looks that found nothing held. Waking it costs a system call.
inline constexpr unsigned looks_before_sleep = 200;
/// Once the program has paused after a kernel, so many of its next launches are sent at once.
inline constexpr unsigned launches_after_pause = 64;
/// The policy's step ends at the first wait after the fewest calls, or else at the most.
inline constexpr std::size_t fewest_calls_per_step = 64;
inline constexpr std::size_t most_calls_per_step = 256;
/// The driver's queue holds about a thousand launches. Its depth is checked after every so many.
inline constexpr std::size_t launches_per_depth_check = 256;
/// A wait that has polled for this long gains nothing by going on, and only the runtime can report a fault.
inline constexpr std::chrono::microseconds longest_poll{500};
/// At most so many downloads are copied ahead of one wait.
inline constexpr std::size_t most_reads_ahead = 4;
/// The pinned memory through which uploads from pageable memory go between two waits.
inline constexpr std::size_t upload_ring_bytes = std::size_t{256} << 10U;

// Finding a `__device__` variable.

/// The start of a variable is sought by asking the runtime about ever lower addresses. After this many bytes,
/// the program's symbol table is read instead.
inline constexpr std::size_t longest_variable_search = std::size_t{1} << 20;

}  // namespace cudag::detail::threshold
