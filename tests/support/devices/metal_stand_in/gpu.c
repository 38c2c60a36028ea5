// Runs a grid of threadgroups on one core. Each thread has a stack, and they take turns at barriers.

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { MOST_THREADS = 1024, STACK_BYTES = 512 * 1024 };
typedef void Kernel(const void* arguments, unsigned thread, unsigned group);

static struct {
  jmp_buf place;
  int exists, is_running;
} threads[MOST_THREADS];
static jmp_buf scheduler;
static Kernel* kernel;
static const void* arguments;
static unsigned current, group;

// swapcontext would make two system calls each time.
void stand_in_barrier(void) {
  if (!_setjmp(threads[current].place)) _longjmp(scheduler, 1);
}

static void serve(void) {
  for (;;) {
    kernel(arguments, current, group);
    threads[current].is_running = 0;
    stand_in_barrier();
  }
}

static void take_turn(void) {
  static ucontext_t start;
  threads[current].is_running = 1;
  if (_setjmp(scheduler)) return;
  if (threads[current].exists) _longjmp(threads[current].place, 1);
  threads[current].exists = 1;
  getcontext(&start);
  start.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

// Whether the threads of every group met the same number of barriers.
static int run_groups(unsigned groups, unsigned count) {
  int are_together = 1;
  for (group = 0; group < groups; ++group) {
    unsigned running = 0;
    do {
      int is_first_turn = !running;
      running = 0;
      for (current = 0; current < count; ++current) {
        if (is_first_turn || threads[current].is_running) take_turn();
        running += threads[current].is_running;
      }
      are_together &= !running || running == count;
    } while (running);
  }
  return are_together;
}

int stand_in_dispatch(Kernel* function, const void* words, unsigned groups, unsigned count,
                      int flushes_denormals) {
  kernel = function;
  arguments = words;
#ifdef __x86_64__
  unsigned modes = _mm_getcsr();
  _mm_setcsr(modes | (flushes_denormals ? 0x8040 : 0));
#endif
  int are_together = run_groups(groups, count);
#ifdef __x86_64__
  _mm_setcsr(modes);
#endif
  return are_together;
}

typedef struct {
  long extents[3];
  const float* texels;
} Image;

unsigned stand_in_extent(const Image* image, int axis) { return image->extents[axis]; }

// Normalized coordinates, clamped to the edge, with weights of 8 bits as in a texture unit.
float stand_in_sample(const Image* image, float u, float v, float w) {
  float position[] = {u, v, w}, total = 0;
  for (int corner = 0; corner < 8; ++corner) {
    float weight = 1;
    long flat = 0;
    for (int axis = 2; axis >= 0; --axis) {
      long extent = image->extents[axis], is_upper = corner >> axis & 1;
      float x = rintf((position[axis] * extent - 0.5f) * 256) / 256, lower = floorf(x);
      weight *= is_upper ? x - lower : 1 - (x - lower);
      flat = flat * extent + (long)fminf(fmaxf(lower + is_upper, 0), extent - 1);
    }
    if (weight) total += weight * image->texels[flat];
  }
  return total;
}
