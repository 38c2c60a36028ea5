// Runs a launch on the host. A workgroup's lanes are coroutines, if they ever wait for each other.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <vector>

#include "lanes.h"

namespace workgroup {

constexpr unsigned SIZE = 256;
constexpr size_t STACK_BYTES = 1 << 20;

enum State { READY, AT_BARRIER, AT_EXCHANGE, DONE };

inline Lanes lanes;
inline ucontext_t scheduler, contexts[SIZE];
inline State states[SIZE];
inline char stacks[SIZE][STACK_BYTES];
inline unsigned long long offered[SIZE], exchanged[SIZE];
inline const Entry* entry;
inline void** arguments;

inline void pause(State state) {
  states[lanes.thread.x] = state;
  swapcontext(&contexts[lanes.thread.x], &scheduler);
}

inline const unsigned long long* exchange(unsigned long long word) {
  offered[lanes.thread.x] = word;
  pause(AT_EXCHANGE);
  return exchanged + lanes.thread.x / lanes.wavefront_size * lanes.wavefront_size;
}

inline void run_in_step(unsigned threads) {
  for (unsigned lane = 0; lane < threads; ++lane) {
    getcontext(&contexts[lane]);
    contexts[lane].uc_stack = {stacks[lane], 0, STACK_BYTES};
    makecontext(&contexts[lane], [] { entry->run(arguments), pause(DONE); }, 0);
  }
  std::fill(std::fill_n(states, threads, READY), states + SIZE, DONE);
  while (std::count(states, states + SIZE, DONE) < SIZE) {
    for (unsigned lane = 0; lane < threads; ++lane)
      if (states[lane] == READY) lanes.thread.x = lane, swapcontext(&scheduler, &contexts[lane]);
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
    if (entry->waits) run_in_step(threads);
    else for (lanes.thread.x = 0; lanes.thread.x < threads; ++lanes.thread.x) entry->run(arguments);
  }
}

}  // namespace workgroup
