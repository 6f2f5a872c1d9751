// Counts a warp's use of memory, and the cycles that it would take with the GPU to its own block.
// docs/dev/gpu-testing.md has the sources of the constants. program.h comes before this file.
#include <algorithm>
#include <utility>
#include <vector>

constexpr int L1_CYCLES = 40, L2_CYCLES = 281, DRAM_CYCLES = 600, SHARED_CYCLES = 29, BRANCH_CYCLES = 10;
constexpr int BARRIER_CYCLES = 26, BARRIER_CYCLES_A_WARP = 2;
constexpr int ISSUED_A_CYCLE = 4, FLOAT64_LANES = 64;  // in one SM
constexpr int L1_SECTORS = 8192, L2_SECTORS_OF_AN_SM = 6000, BANKS = 32;

// records.py has the same fields, and says what they mean.
struct Counts {
  double threads, work, issued, float64, requests, sectors, least_sectors, lines, l2_sectors, spilled_sectors, atomics;
  double shared_cycles, barriers, warp_cycles;
  double span, span_cycles;
};

// Some sectors, each of which has one possible slot.
struct Cache {
  std::vector<u64> slots;
  u64& slot_of(u64 sector) { return slots[(sector * 0x9E3779B97F4A7C15 >> 32) * slots.size() >> 32]; }
  bool misses(u64 sector) { return std::exchange(slot_of(sector), sector) != sector; }
};

// A block has its share of L1, and of L2 for what it has written. What it only reads, other blocks may read too.
static Cache l1, l2, written;
alignas(128) static char shared_memory[48 << 10];
static std::vector<char> local_memory;

struct Request { int latency, l1_cycles; };

// Shifts sorted values right, and keeps one of each.
static int keep_distinct(u64* values, int count, int shift) {
  int kept = 1;
  values[0] >>= shift;
  for (int i = 1; i < count; i++) {
    values[kept] = values[i] >> shift;
    kept += values[kept] != values[kept - 1];
  }
  return kept;
}

static Request global_request(const Step& step, u64* places, int lanes, Counts& counts) {
  int words = keep_distinct(places, lanes, 0);
  int sectors = keep_distinct(places, words, 5);
  int misses = 0, spills = 0;
  for (int i = 0; i < sectors && step.role != ATOMIC; i++) {
    bool missed = l1.misses(places[i]);
    misses += missed;
    if (step.role == LOAD && !missed) continue;
    bool was_written = step.role == LOAD ? written.slot_of(places[i]) == places[i] : !written.misses(places[i]);
    if (was_written || step.role != LOAD) spills += l2.misses(places[i]) && was_written;
  }
  int lines = keep_distinct(places, sectors, 2);
  counts.requests++;
  counts.sectors += sectors;
  counts.least_sectors += (words * step.bytes + 31) / 32;
  counts.lines += lines;
  counts.l2_sectors += step.role == LOAD ? misses : sectors;  // stores are written through
  counts.spilled_sectors += spills;
  counts.atomics += step.role == ATOMIC ? lanes : 0;
  return {(spills ? DRAM_CYCLES : misses || step.role == ATOMIC ? L2_CYCLES : L1_CYCLES) + lines - 1, lines};
}

// A bank serves one word of 4 bytes a cycle. Lanes share a word that they load, but take turns at an atomic.
static Request shared_request(const Step& step, u64* places, int lanes, Counts& counts) {
  int distinct = step.role == ATOMIC ? lanes : keep_distinct(places, lanes, 0);
  u8 words[BANKS] = {};
  int cycles = 0;
  for (int i = 0; i < distinct; i++) {
    if (i > 0 && step.role != ATOMIC && places[i] / 4 == places[i - 1] / 4) continue;
    cycles = std::max<int>(cycles, ++words[places[i] / 4 % BANKS]);  // a value's other words clash as its first does
  }
  if (step.role == ATOMIC && step.bytes > 4) cycles *= 2;  // a loop of a load and a compare-and-swap
  counts.shared_cycles += cycles;
  return {SHARED_CYCLES + cycles - 1, cycles};
}

// Local memory interleaves the lanes' words, and is taken to stay in L1.
static Request local_request(const Step& step, Counts& counts) {
  int cycles = (step.bytes + 3) / 4;
  counts.shared_cycles += cycles;
  return {L1_CYCLES + cycles - 1, cycles};
}

// `addresses` has one for each lane of the warp, and is spoiled.
static Request request(const Step& step, u64* addresses, u32 lanes, Counts& counts) {
  int count = __builtin_popcount(lanes);
  if (count < WARP_SIZE) {
    u64* packed = addresses;
    FOR_EACH_LANE *packed++ = addresses[lane];
  }
  if (addresses[0] - u64(local_memory.data()) < local_memory.size()) return local_request(step, counts);
  if (!std::is_sorted(addresses, addresses + count)) std::sort(addresses, addresses + count);
  bool is_shared = addresses[0] - u64(shared_memory) < sizeof shared_memory;
  return (is_shared ? shared_request : global_request)(step, addresses, count, counts);
}

// When a warp that enters a basic block at `start` leaves it. `ready` has the cycle at which each register gets its
// value. Instructions go in the best possible order, except that no load passes a store, since the compiler cannot tell
// that two arrays do not overlap.
static s64 time_block(const Program& program, const BasicBlock& block, u32 lanes, LaneWords* addresses, s64 start,
                      s64* ready, Counts& counts) {
  s64 end = start + block.instructions, last_store = start, l1_free = start;
  for (const Step* step = program.steps + block.first_step; step < program.steps + block.end_step; step++) {
    const u32* reads = step->reads;
    s64 issue = std::max(start, ready[reads[0]]);
    issue = std::max(std::max(issue, ready[reads[1]]), std::max(ready[reads[2]], ready[reads[3]]));
    int latency = step->latency;
    if (step->role == BRANCH) {
      issue += BRANCH_CYCLES;
    } else if (step->role != OTHER) {
      Request served = request(*step, *addresses++, lanes, counts);
      latency = served.latency;
      l1_free += served.l1_cycles;
      issue = std::max(issue, last_store);
      if (step->role != LOAD) last_store = issue;
    }
    if (latency || step->role != OTHER) end = std::max(end, issue);  // a move is no instruction
    ready[step->writes] = issue + latency;
    ready[0] = 0;
  }
  return std::max(end, l1_free);
}

// The fewest cycles in which one SM does the work between two counts, however many warps share it.
static s64 cycles_of_one_sm(const Counts& before, const Counts& after) {
  return std::max({(after.issued - before.issued) / ISSUED_A_CYCLE,
                   (after.float64 - before.float64) * WARP_SIZE / FLOAT64_LANES,
                   after.lines - before.lines + after.shared_cycles - before.shared_cycles});
}
