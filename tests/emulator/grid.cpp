// Runs a kernel's threads one at a time, and holds the driver stubs that must outlive the interpreter.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>

using Kernel = void (*)(void** arguments);
struct Index { unsigned x, y, z; };
constexpr unsigned WARP = 32, MOST_THREADS = 1024;

extern "C" {

// What cuda.h declares.
Index threadIdx, blockIdx, blockDim, gridDim;
uint64_t shuffled_values[MOST_THREADS];
alignas(16) char dynamic_shared_memory[65536];

// ---- Threads that wait for one another run as fibres, each on a stack of its own.

// Saves the registers that a call must preserve, notes the stack in *from, and resumes the stack `to`.
// swapcontext would do, but it makes a system call, and one reduction switches thousands of times.
void switch_stack(void** from, void* to);
asm(R"(
  .text
  .globl switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");
constexpr int SAVED_REGISTERS = 6;
constexpr size_t STACK_BYTES = (32 << 10) + 192;  // not a power of two, so that stacks fall on different cache lines

enum State { READY, AT_BARRIER, DONE };
static struct { void* stack; State state; } fibres[MOST_THREADS];
alignas(64) static char stacks[MOST_THREADS][STACK_BYTES];
static void* scheduler_stack;
static Kernel current_kernel;
static void** current_arguments;

static void pause_thread(State state) {
  fibres[threadIdx.x].state = state;
  switch_stack(&fibres[threadIdx.x].stack, scheduler_stack);
}

void wait_for_warp() { pause_thread(READY); }
void wait_for_block() { pause_thread(AT_BARRIER); }

static void run_fibre() {
  current_kernel(current_arguments);
  pause_thread(DONE);
}

// Resumes the warp's threads in turn, until each has ended or waits for the whole block.
static void run_warp(unsigned first, unsigned last) {
  for (bool moved = true; moved;) {
    moved = false;
    for (unsigned thread = first; thread < last; thread++) {
      if (fibres[thread].state != READY) continue;
      threadIdx.x = thread;
      switch_stack(&scheduler_stack, fibres[thread].stack);
      moved = true;
    }
  }
}

static void run_block_on_fibres(unsigned threads) {
  for (unsigned thread = 0; thread < threads; thread++) {
    // A new stack looks as if it had paused just before run_fibre. One spare word aligns it as a call would.
    void** stack = (void**)(stacks[thread] + STACK_BYTES) - (SAVED_REGISTERS + 2);
    stack[SAVED_REGISTERS] = (void*)run_fibre;
    fibres[thread] = {stack, READY};
  }
  for (bool waiting = true; waiting;) {
    for (unsigned first = 0; first < threads; first += WARP) run_warp(first, std::min(first + WARP, threads));
    waiting = false;
    for (unsigned thread = 0; thread < threads; thread++) {
      if (fibres[thread].state != AT_BARRIER) continue;
      fibres[thread].state = READY;
      waiting = true;
    }
  }
}

// Goes from last to first, so that code which counts on the order of threads gives other results than on a CPU.
void run_grid(Kernel kernel, void** arguments, unsigned blocks, unsigned threads, bool threads_wait) {
  gridDim = {blocks, 1, 1};
  blockDim = {threads, 1, 1};
  current_kernel = kernel;
  current_arguments = arguments;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    if (threads_wait) run_block_on_fibres(threads);
    else for (threadIdx.x = threads; threadIdx.x-- > 0;) kernel(arguments);
  }
}

// ---- Driver stubs. CuPy's finalisers call these while Python shuts down, so they cannot be written in Python.

extern char _Py_NoneStruct;
void Py_IncRef(void* object);

int return_zero() { return 0; }

void* return_none() {
  Py_IncRef(&_Py_NoneStruct);
  return &_Py_NoneStruct;
}

// A GPU's new memory is not zero. These bytes are a huge number as any type.
void* allocate(size_t bytes) {
  constexpr size_t ALIGNMENT = 512, MOST_SPOILED = 1 << 20;
  void* memory = aligned_alloc(ALIGNMENT, (bytes / ALIGNMENT + 1) * ALIGNMENT);
  if (memory == nullptr) abort();
  return memset(memory, 0x7B, std::min(bytes, MOST_SPOILED));
}

void* release(void* memory) {
  free(memory);
  return return_none();
}

}  // extern "C"
