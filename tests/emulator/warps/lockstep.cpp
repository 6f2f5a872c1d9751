// Runs a sample of a launch's thread blocks from their PTX, as warps of 32 lanes in step, and counts what they do.
// The other blocks run as g++ built them, so every thread runs exactly once. timing.h comes before this file.
#include <stddef.h>

#include <random>
#include <utility>

// Lanes that are at the same basic block.
struct Group { u32 lanes; int block, rank; };

class Warp {
 public:
  s64 clock;

  void start(const Program& program, const Launch& launch, Index block_index, int first_thread) {
    int count = std::min<int>(volume(launch.block) - first_thread, WARP_SIZE);
    place = {&launch, block_index};
    for (int lane = 0; lane < count; lane++) place.thread_index[lane] = index_of(first_thread + lane, launch.block);
    place.shared_memory = u64(shared_memory);
    place.local_bytes = program.local_bytes;
    place.first_local_memory = u64(local_memory.data()) + first_thread * program.local_bytes;
    registers.resize(program.kept_registers * WARP_SIZE);
    ready.assign(program.registers, 0);
    all = u32((u64(1) << count) - 1);
    groups.assign(1, {all, 0, program.blocks[0].rank_on_entry});
    clock = shared_work = busy = 0;
    std::fill_n(own_work, WARP_SIZE, 0);
  }

  // Runs until the warp ends or comes to a barrier, through which the next call takes it.
  enum Stop { ENDED, AT_BARRIER, PARTED };
  Stop run(const Program& program, bool barrier_is_open, Counts& counts) {
    while (!groups.empty()) {
      auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& one) {
        return program.blocks[one.block].waits_for == NOBODY || one.lanes == all;
      });
      if (group == groups.end()) return PARTED;
      const BasicBlock& block = program.blocks[group->block];
      if (block.waits_for == BLOCK && !std::exchange(barrier_is_open, false)) return AT_BARRIER;
      u32 lanes = group->lanes;
      groups.erase(group);
      u32 taken = run_lanes(program, block, lanes, counts);
      move(program, block, taken, block.taken);
      move(program, block, lanes & ~taken, block.following);
    }
    return ENDED;
  }

  void finish(Counts& counts) const {
    counts.threads += __builtin_popcount(busy);
    counts.warp_cycles += clock;
    counts.span = std::max<double>(counts.span, shared_work + *std::max_element(own_work, own_work + WARP_SIZE));
    counts.span_cycles = std::max<double>(counts.span_cycles, clock);
  }

 private:
  Place place;
  std::vector<u64> registers;
  std::vector<s64> ready;
  std::vector<Group> groups;  // by rank
  u32 all, busy;
  s64 shared_work, own_work[WARP_SIZE];  // instructions that all lanes ran together, and the others of each lane

  u32 run_lanes(const Program& program, const BasicBlock& block, u32 lanes, Counts& counts) {
    static std::vector<u64> address_words;
    address_words.resize(program.most_accesses * WARP_SIZE);
    auto addresses = (LaneWords*)address_words.data();
    u32 taken = block.run(lanes, place, place.launch->arguments, (LaneWords*)registers.data(), addresses);

    double requests_before = counts.requests;
    clock = time_block(program, block, lanes, addresses, clock, ready.data(), counts);
    if (counts.requests > requests_before || block.waits_for != NOBODY) busy |= lanes;
    if (lanes == all) shared_work += block.instructions;
    else FOR_EACH_LANE own_work[lane] += block.instructions;
    counts.work += __builtin_popcount(lanes) * block.instructions;
    counts.issued += block.instructions;
    counts.float64 += block.float64;
    counts.shared_cycles += block.shared_cycles;
    return taken;
  }

  void move(const Program& program, const BasicBlock& from, u32 lanes, int to) {
    if (!lanes || to == END) return;
    const BasicBlock& block = program.blocks[to];
    int rank = block.rank_on_entry <= from.rank_on_entry ? block.rank_on_repeat : block.rank_on_entry;
    auto later = std::find_if(groups.begin(), groups.end(), [&](const Group& one) { return one.rank >= rank; });
    if (later != groups.end() && later->rank == rank) later->lanes |= lanes;
    else groups.insert(later, {lanes, to, rank});
  }
};

// Returns false if some threads wait where others do not come.
static bool trace_block(const Program& program, const Launch& launch, u64 number, Counts& counts) {
  static Warp storage[32];
  Warp* const end = storage + (volume(launch.block) + WARP_SIZE - 1) / WARP_SIZE;
  for (Warp* warp = storage; warp < end; warp++)
    warp->start(program, launch, index_of(number, launch.grid), (warp - storage) * WARP_SIZE);
  s64 opened = 0;  // the cycle at which the last barrier did
  for (bool barrier_is_open = false;; barrier_is_open = true) {
    const Counts before = counts;
    int waiting = 0;
    s64 last_arrival = 0;
    for (Warp* warp = storage; warp < end; warp++) {
      Warp::Stop stop = warp->run(program, barrier_is_open, counts);
      if (stop == Warp::PARTED) return false;
      waiting += stop == Warp::AT_BARRIER;
      last_arrival = std::max(last_arrival, warp->clock);
    }
    if (waiting == 0) break;
    if (waiting < end - storage) return false;
    // The warps of a block share one SM, so many quick warps can hold a barrier up as one slow warp does.
    last_arrival = std::max(last_arrival, opened + cycles_of_one_sm(before, counts));
    opened = last_arrival + BARRIER_CYCLES + BARRIER_CYCLES_A_WARP * waiting;
    counts.barriers += waiting;
    for (Warp* warp = storage; warp < end; warp++) warp->clock = opened;
  }
  for (Warp* warp = storage; warp < end; warp++) warp->finish(counts);
  return true;
}

static void add(Counts& total, const Counts& one, double times) {
  constexpr int SUMS = offsetof(Counts, span) / sizeof(double);
  for (int field = 0; field < SUMS; field++) ((double*)&total)[field] += times * ((const double*)&one)[field];
  total.span = std::max(total.span, one.span);
  total.span_cycles = std::max(total.span_cycles, one.span_cycles);
}

// Divides the blocks into `samples` equal ranges, and traces one of each, at random, to stand for its range.
// An SM runs `at_once` blocks together.
extern "C" bool trace_grid(const Program* program, const Launch* launch, u64 samples, u64 at_once, u64 seed,
                           Counts* total) {
  std::mt19937_64 random(seed);
  l1.slots.assign(L1_SECTORS / at_once, 0);
  l2.slots.assign(L2_SECTORS_OF_AN_SM / at_once, 0);
  written.slots.assign(1 << 16, 0);
  local_memory.resize(volume(launch->block) * program->local_bytes);
  const u64 blocks = volume(launch->grid);
  for (u64 sample = 0; sample < samples; sample++) {
    u64 first = sample * blocks / samples, end = (sample + 1) * blocks / samples;
    u64 chosen = first + random() % (end - first);
    Counts counts = {};
    for (u64 number = first; number < end; number++) {
      bool together = number == chosen ? trace_block(*program, *launch, number, counts) : run_block(launch, number);
      if (!together) return false;
    }
    add(*total, counts, end - first);
  }
  return true;
}
