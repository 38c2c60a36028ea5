// The task system that ISPC leaves to its host. A launch has finished when it returns.

#include <omp.h>
#include <stdint.h>
#include <stdlib.h>

typedef void Task(void* data, int thread, int threads, int task, int tasks,
                  int index0, int index1, int index2, int count0, int count1, int count2);

void* ISPCAlloc(void** handle, int64_t size, int32_t alignment) {
    return *handle = aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

void ISPCLaunch(void** handle, Task* task, void* data, int count, int count1, int count2) {
#pragma omp parallel for schedule(dynamic)
    for (int k = 0; k < count; k++)
        task(data, omp_get_thread_num(), omp_get_num_threads(), k, count, k, 0, 0, count, 1, 1);
}

void ISPCSync(void* handle) { free(handle); }
