// Runs a launch on the host. A workgroup's lanes are coroutines, if they ever wait for each other.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>

#include "lanes.h"

namespace workgroup {

constexpr unsigned SIZE = 256;
constexpr size_t STACK_BYTES = (1 << 20) + 320;  // Not a multiple of the cache's stride.

enum State { READY, AT_BARRIER, AT_EXCHANGE, DONE };

inline Lanes lanes;
inline jmp_buf scheduler, contexts[SIZE];
inline State states[SIZE];
inline char stacks[SIZE][STACK_BYTES];
inline unsigned long long offered[SIZE], exchanged[SIZE];
inline const Entry* entry;
inline void** arguments;

inline void pause(State state) {
  states[lanes.thread.x] = state;
  if (!_setjmp(contexts[lanes.thread.x])) _longjmp(scheduler, 1);
}

inline const unsigned long long* exchange(unsigned long long word) {
  offered[lanes.thread.x] = word;
  pause(AT_EXCHANGE);
  return exchanged + lanes.thread.x / lanes.wavefront_size * lanes.wavefront_size;
}

// Only a lane's first start uses `setcontext`, whose system call would take most of the time.
inline void resume(unsigned lane) {
  static ucontext_t starts[SIZE];
  lanes.thread.x = lane;
  if (_setjmp(scheduler)) return;
  if (starts[lane].uc_stack.ss_sp) _longjmp(contexts[lane], 1);
  getcontext(&starts[lane]);
  starts[lane].uc_stack = {stacks[lane], 0, STACK_BYTES};
  makecontext(
      &starts[lane],
      [] {
        for (;;) entry->run(arguments), pause(DONE);
      },
      0);
  setcontext(&starts[lane]);
}

inline void run_in_step(unsigned threads) {
  std::fill(std::fill_n(states, threads, READY), states + SIZE, DONE);
  while (std::count(states, states + SIZE, DONE) < SIZE) {
    for (unsigned lane = 0; lane < threads; ++lane)
      if (states[lane] == READY) resume(lane);
    State released = std::count(states, states + SIZE, AT_EXCHANGE) ? AT_EXCHANGE : AT_BARRIER;
    for (unsigned lane = 0; lane < SIZE; ++lane) {
      exchanged[lane] = states[lane] == AT_EXCHANGE ? offered[lane] : 0;
      if (states[lane] == released) states[lane] = READY;
    }
  }
}

inline void run(const Entry* kernel, void** words, unsigned groups, unsigned threads) {
  entry = kernel, arguments = words;
  lanes.barrier = [] { pause(AT_BARRIER); };
  lanes.exchange = exchange;
  for (lanes.group.x = 0; lanes.group.x < groups; ++lanes.group.x) {
    if (entry->waits)
      run_in_step(threads);
    else
      for (lanes.thread.x = 0; lanes.thread.x < threads; ++lanes.thread.x) entry->run(arguments);
  }
}

}  // namespace workgroup
