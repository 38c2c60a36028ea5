/* A Level Zero driver for tests. The real loader calls it, and it runs SPIR-V on PoCL.
 *
 * It takes every liberty that the API allows, so that a missing barrier or wait shows:
 * - nothing runs until the host waits or the list is full, and then only as far as it must;
 * - the commands between two barriers run in reverse order;
 * - new memory holds rubbish, and a device address has its top bits set, as Intel's do.
 * A breach of the API's rules is printed, counted and refused.
 *
 * Device 0 is like a Data Center GPU Max: it has f64 and a tile, and no images.
 * Device 1 is like an Arc, with images and without f64, but its limits are small enough to reach.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <level_zero/ze_api.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Tests read these... */
long stand_in_breaches, stand_in_commands_run, stand_in_objects, stand_in_device_bytes;
long stand_in_spirv_modules, stand_in_waits;
/* ...and set these. */
volatile long stand_in_is_stalled, stand_in_is_lost, stand_in_build, stand_in_failing_launches;

#define OK ZE_RESULT_SUCCESS
#define MAX_ARGUMENTS 256
#define MAX_QUEUED 10000
#define DEVICE_BITS 0xff00000000000000ul
#define MEMORY_BYTES(device) ((device) == &devices[1] ? 64ul << 20 : 8ul << 30)
#define MAX_ALLOCATION(device) ((device) == &devices[1] ? 16ul << 20 : 8ul << 30)
#define MAX_GROUPS(device) ((device) == &devices[1] ? 4096 : UINT32_MAX)

enum kind { DEAD, DRIVER, DEVICE, CONTEXT, LIST, POOL, EVENT, MEMORY, IMAGE, MODULE, LOG, KERNEL };
enum action { BARRIER, COPY, FILL, COPY_TO_IMAGE, LAUNCH };
typedef struct object object;

typedef struct {
  size_t size; /* 0 until it is set. */
  uint64_t value;
} argument;

typedef struct command {
  enum action action;
  char *target, *source, pattern[16];
  size_t size, pattern_size;
  object *signal, *subject, *used[MAX_ARGUMENTS + 2];
  int used_count;
  argument arguments[MAX_ARGUMENTS];
  struct command *next;
} command;

/* Every handle points to one of these. None is ever freed, so a stale handle is recognized. */
struct object {
  enum kind kind;
  object *parent, *context, *device;
  int users;                   /* Its children, and the commands that have yet to run. */
  char *bytes;                 /* Of memory, a module or a log. */
  size_t size, extents[3];     /* A list's size counts commands. A kernel's extents are its group's. */
  object *next;                /* Among the allocations. */
  command *first, *last;       /* A list's. */
  object *list;                /* That will signal this event. */
  bool is_signalled;
  cl_mem image;
  cl_program program;
  cl_kernel kernel;
  cl_uint argument_count;
  argument *arguments;
};

static object driver = {DRIVER}, devices[] = {{DEVICE}, {DEVICE}}, tile = {DEVICE}, *allocations;
static cl_context cl;
static cl_command_queue cl_queue;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }
#define LOCKED __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&mutex)

static ze_result_t breach(const char *function, const char *rule) {
  fprintf(stderr, "stand-in driver: %s requires %s\n", function, rule);
  stand_in_breaches++;
  return ZE_RESULT_ERROR_INVALID_ARGUMENT;
}
#define REQUIRE(rule) if (!(rule)) return breach(__func__, #rule)
#define TAKE(name, handle, KIND) object *name = (object *)(handle); REQUIRE(name && name->kind == KIND)
#define TAGGED(structure, TYPE) REQUIRE((structure)->stype == ZE_STRUCTURE_TYPE_##TYPE)

static void *make(enum kind kind, object *parent, void *device) {
  object *made = malloc(sizeof *made);
  *made = (object){kind, parent, kind == CONTEXT ? made : parent->context, device};
  parent->users++;
  stand_in_objects++;
  return made;
}

static ze_result_t destroy(void *handle, enum kind kind) {
  LOCKED;
  TAKE(dying, handle, kind);
  REQUIRE(dying->users == 0 && dying->first == NULL);
  if (dying->image) clReleaseMemObject(dying->image);
  if (dying->kernel) clReleaseKernel(dying->kernel);
  if (dying->program) clReleaseProgram(dying->program);
  kind == MEMORY ? clSVMFree(cl, dying->bytes) : free(dying->bytes);
  free(dying->arguments);
  dying->parent->users--;
  dying->kind = DEAD;
  stand_in_objects--;
  return OK;
}
ze_result_t zeContextDestroy(ze_context_handle_t h) { return destroy(h, CONTEXT); }
ze_result_t zeCommandListDestroy(ze_command_list_handle_t h) { return destroy(h, LIST); }
ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t h) { return destroy(h, POOL); }
ze_result_t zeEventDestroy(ze_event_handle_t h) { return destroy(h, EVENT); }
ze_result_t zeImageDestroy(ze_image_handle_t h) { return destroy(h, IMAGE); }
ze_result_t zeModuleDestroy(ze_module_handle_t h) { return destroy(h, MODULE); }
ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t h) { return destroy(h, LOG); }
ze_result_t zeKernelDestroy(ze_kernel_handle_t h) { return destroy(h, KERNEL); }

/* --- Devices --- */

ze_result_t zeInit(ze_init_flags_t flags) {
  LOCKED;
  cl_platform_id platform;
  cl_device_id cpu;
  if (cl) return OK;
  REQUIRE(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
  REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &cpu, NULL) == CL_SUCCESS);
  cl = clCreateContext(NULL, 1, &cpu, NULL, NULL, NULL);
  cl_queue = clCreateCommandQueueWithProperties(cl, cpu, NULL, NULL);
  return OK;
}

static ze_result_t list_handles(object *items, uint32_t total, uint32_t *count, void *handles) {
  if (!handles || *count > total) *count = total;
  for (uint32_t k = 0; handles && k < *count; k++) ((object **)handles)[k] = &items[k];
  return OK;
}
ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *handles) {
  return list_handles(&driver, 1, count, handles);
}
ze_result_t zeDeviceGet(ze_driver_handle_t h, uint32_t *count, ze_device_handle_t *handles) {
  return list_handles(devices, 2, count, handles);
}
ze_result_t zeDeviceGetSubDevices(ze_device_handle_t h, uint32_t *count, ze_device_handle_t *out) {
  return list_handles(&tile, (object *)h == &devices[0], count, out);
}

static bool is_arc(const void *device) { return device == &devices[1]; }

ze_result_t zeDriverGetProperties(ze_driver_handle_t h, ze_driver_properties_t *p) {
  TAGGED(p, DRIVER_PROPERTIES);
  p->driverVersion = 1;
  return OK;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t h, ze_device_properties_t *p) {
  TAGGED(p, DEVICE_PROPERTIES);
  p->type = ZE_DEVICE_TYPE_GPU;
  p->deviceId = is_arc(h);
  p->maxMemAllocSize = MAX_ALLOCATION((object *)h);
  strcpy(p->name, is_arc(h) ? "Stand-in with images" : "Stand-in with f64");
  return OK;
}

ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t h, ze_device_compute_properties_t *p) {
  TAGGED(p, DEVICE_COMPUTE_PROPERTIES);
  p->maxTotalGroupSize = p->maxGroupSizeX = 1024;
  p->maxGroupCountX = MAX_GROUPS((object *)h);
  p->maxSharedLocalMemory = is_arc(h) ? 16384 : 131072;
  return OK;
}

ze_result_t zeDeviceGetModuleProperties(ze_device_handle_t h, ze_device_module_properties_t *p) {
  TAGGED(p, DEVICE_MODULE_PROPERTIES);
  p->flags = is_arc(h) ? 0 : ZE_DEVICE_MODULE_FLAG_FP64;
  p->fp64flags = is_arc(h) ? 0 : ZE_DEVICE_FP_FLAG_DENORM | ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT;
  p->fp32flags = p->fp64flags | ZE_DEVICE_FP_FLAG_DENORM;
  p->maxArgumentsSize = 8 * MAX_ARGUMENTS;
  return OK;
}

ze_result_t zeDeviceGetImageProperties(ze_device_handle_t h, ze_device_image_properties_t *p) {
  TAGGED(p, DEVICE_IMAGE_PROPERTIES);
  p->maxImageDims3D = p->maxSamplers = is_arc(h) ? 64 : 0;
  return OK;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t h, uint32_t *count,
                                        ze_device_memory_properties_t *p) {
  *count = 1;
  if (!p) return OK;
  TAGGED(p, DEVICE_MEMORY_PROPERTIES);
  p->totalSize = MEMORY_BYTES((object *)h);
  return OK;
}

/* Group 0 can only copy. */
ze_result_t zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t h, uint32_t *count,
                                                   ze_command_queue_group_properties_t *p) {
  *count = 2;
  for (int k = 0; p && k < 2; k++) {
    TAGGED(&p[k], COMMAND_QUEUE_GROUP_PROPERTIES);
    p[k].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    p[k].flags |= k ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0;
    p[k].maxMemoryFillPatternSize = k ? 16 : 1;
  }
  return OK;
}

ze_result_t zeContextCreate(ze_driver_handle_t h, const ze_context_desc_t *desc,
                            ze_context_handle_t *result) {
  LOCKED;
  TAKE(parent, h, DRIVER);
  TAGGED(desc, CONTEXT_DESC);
  *result = make(CONTEXT, parent, NULL);
  return OK;
}

/* --- Memory --- */

static char *real(const void *address) { return (char *)((uintptr_t)address & ~DEVICE_BITS); }
static char *base_of(object *memory) { return memory->bytes + (memory->device ? DEVICE_BITS : 0); }

/* In any context, as Intel's driver does it. */
static object *memory_at(const void *address) {
  for (object *each = allocations; each; each = each->next)
    if ((uintptr_t)address - (uintptr_t)base_of(each) < each->size) return each;
  return NULL;
}

static ze_result_t allocate(void *h, void *device, size_t size, void **result) {
  LOCKED;
  TAKE(context, h, CONTEXT);
  REQUIRE(size > 0);
  size_t total = size;
  for (object *each = allocations; each; each = each->next)
    total += each->device == device ? each->size : 0;
  char *bytes = device && total > MEMORY_BYTES((object *)device) ? NULL : clSVMAlloc(cl, 0, size, 0);
  if (!bytes) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  object *memory = make(MEMORY, context, device);
  memory->bytes = memset(bytes, 0xCD, size < 1 << 20 ? size : 1 << 20);
  memory->size = size;
  memory->next = allocations;
  allocations = memory;
  stand_in_device_bytes += device ? size : 0;
  *result = base_of(memory);
  return OK;
}

ze_result_t zeMemAllocDevice(ze_context_handle_t h, const ze_device_mem_alloc_desc_t *desc,
                             size_t size, size_t alignment, ze_device_handle_t device, void **out) {
  const ze_relaxed_allocation_limits_exp_desc_t *relaxed = desc->pNext;
  TAGGED(desc, DEVICE_MEM_ALLOC_DESC);
  if (relaxed) TAGGED(relaxed, RELAXED_ALLOCATION_LIMITS_EXP_DESC);
  if (size > MAX_ALLOCATION((object *)device) && !(relaxed && relaxed->flags))
    return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  return allocate(h, device, size, out);
}

ze_result_t zeMemAllocHost(ze_context_handle_t h, const ze_host_mem_alloc_desc_t *desc, size_t size,
                           size_t alignment, void **result) {
  TAGGED(desc, HOST_MEM_ALLOC_DESC);
  return allocate(h, NULL, size, result);
}

ze_result_t zeMemFree(ze_context_handle_t h, void *address) {
  object *memory;
  {
    LOCKED;
    memory = memory_at(address);
    REQUIRE(memory && base_of(memory) == address && memory->context == (object *)h);
    object **link = &allocations;
    while (*link != memory) link = &(*link)->next;
    *link = memory->next;
    stand_in_device_bytes -= memory->device ? memory->size : 0;
  }
  return destroy(memory, MEMORY);
}

ze_result_t zeMemGetAllocProperties(ze_context_handle_t h, const void *address,
                                    ze_memory_allocation_properties_t *p,
                                    ze_device_handle_t *device) {
  LOCKED;
  TAGGED(p, MEMORY_ALLOCATION_PROPERTIES);
  object *memory = memory_at(address);
  p->type = ZE_MEMORY_TYPE_UNKNOWN;
  if (!memory) return OK;
  p->type = memory->device ? ZE_MEMORY_TYPE_DEVICE : ZE_MEMORY_TYPE_HOST;
  *device = (void *)memory->device;
  return OK;
}

ze_result_t zeMemGetAddressRange(ze_context_handle_t h, const void *address, void **base,
                                 size_t *size) {
  LOCKED;
  TAKE(memory, memory_at(address), MEMORY);
  *base = base_of(memory);
  *size = memory->size;
  return OK;
}

ze_result_t zeImageGetProperties(ze_device_handle_t h, const ze_image_desc_t *desc,
                                 ze_image_properties_t *p) {
  TAGGED(p, IMAGE_PROPERTIES);
  p->samplerFilterFlags = is_arc(h) ? ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR : 0;
  return OK;
}

ze_result_t zeImageCreate(ze_context_handle_t h, ze_device_handle_t device,
                          const ze_image_desc_t *desc, ze_image_handle_t *result) {
  LOCKED;
  TAKE(context, h, CONTEXT);
  TAGGED(desc, IMAGE_DESC);
  REQUIRE(is_arc(device) && desc->type == ZE_IMAGE_TYPE_3D);
  REQUIRE(desc->width <= 64 && desc->height <= 64 && desc->depth <= 64);
  REQUIRE(desc->format.layout == ZE_IMAGE_FORMAT_LAYOUT_32);
  REQUIRE(desc->format.type == ZE_IMAGE_FORMAT_TYPE_FLOAT);
  REQUIRE(desc->format.x == ZE_IMAGE_FORMAT_SWIZZLE_R);
  object *image = make(IMAGE, context, device);
  memcpy(image->extents, (size_t[]){desc->width, desc->height, desc->depth}, sizeof image->extents);
  cl_image_desc shape = {CL_MEM_OBJECT_IMAGE3D, desc->width, desc->height, desc->depth};
  image->image = clCreateImage(cl, 0, &(cl_image_format){CL_R, CL_FLOAT}, &shape, NULL, NULL);
  REQUIRE(image->image);
  *result = (void *)image;
  return OK;
}

/* --- Modules. A native binary is the number of the driver's build, and then the SPIR-V. --- */

static bool needs_f64(const uint32_t *spirv) {
  enum { HEADER_WORDS = 5, OP_CAPABILITY = 2 << 16 | 17, FLOAT64 = 10 };
  for (spirv += HEADER_WORDS; spirv[0] == OP_CAPABILITY; spirv += 2)
    if (spirv[1] == FLOAT64) return true;
  return false;
}

ze_result_t zeModuleCreate(ze_context_handle_t h, ze_device_handle_t device,
                           const ze_module_desc_t *desc, ze_module_handle_t *result,
                           ze_module_build_log_handle_t *log_handle) {
  LOCKED;
  TAKE(context, h, CONTEXT);
  TAGGED(desc, MODULE_DESC);
  object *log = make(LOG, context, device);
  *log_handle = (void *)log;
  size_t skip = desc->format == ZE_MODULE_FORMAT_NATIVE ? sizeof(long) : 0;
  if (skip && *(long *)desc->pInputModule != stand_in_build)
    return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
  const uint32_t *spirv = (const uint32_t *)(desc->pInputModule + skip);
  if (spirv[0] != 0x07230203 || (is_arc(device) && needs_f64(spirv))) {
    log->bytes = strdup("not SPIR-V that this device takes");
    log->size = strlen(log->bytes) + 1;
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  }
  object *module = make(MODULE, context, device);
  module->size = desc->inputSize - skip;
  module->bytes = memcpy(malloc(module->size), spirv, module->size);
  stand_in_spirv_modules += !skip;
  *result = (void *)module;
  return OK;
}

ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t h, size_t *size, char *text) {
  TAKE(log, h, LOG);
  if (text) memcpy(text, log->bytes, *size);
  *size = log->size;
  return OK;
}

ze_result_t zeModuleGetNativeBinary(ze_module_handle_t h, size_t *size, uint8_t *binary) {
  TAKE(module, h, MODULE);
  if (binary) {
    REQUIRE(*size == sizeof(long) + module->size);
    *(long *)binary = stand_in_build;
    memcpy(binary + sizeof(long), module->bytes, module->size);
  }
  *size = sizeof(long) + module->size;
  return OK;
}

ze_result_t zeKernelCreate(ze_module_handle_t h, const ze_kernel_desc_t *desc,
                           ze_kernel_handle_t *result) {
  LOCKED;
  TAKE(module, h, MODULE);
  TAGGED(desc, KERNEL_DESC);
  if (!module->program) {
    module->program = clCreateProgramWithIL(cl, module->bytes, module->size, NULL);
    REQUIRE(clBuildProgram(module->program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL) == 0);
  }
  cl_kernel found = clCreateKernel(module->program, desc->pKernelName, NULL);
  if (!found) return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
  object *kernel = make(KERNEL, module, module->device);
  kernel->kernel = found;
  clGetKernelInfo(found, CL_KERNEL_NUM_ARGS, sizeof(cl_uint), &kernel->argument_count, NULL);
  REQUIRE(kernel->argument_count <= MAX_ARGUMENTS);
  kernel->arguments = calloc(MAX_ARGUMENTS, sizeof(argument));
  *result = (void *)kernel;
  return OK;
}

ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t h, uint32_t x, uint32_t y, uint32_t z) {
  TAKE(kernel, h, KERNEL);
  memcpy(kernel->extents, (size_t[]){x, y, z}, sizeof kernel->extents);
  return OK;
}

ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t h, uint32_t index, size_t size,
                                     const void *value) {
  TAKE(kernel, h, KERNEL);
  REQUIRE(index < kernel->argument_count && size <= sizeof(uint64_t));
  kernel->arguments[index] = (argument){size};
  if (value) memcpy(&kernel->arguments[index].value, value, size);
  return OK;
}

/* MEMORY, IMAGE, or DEAD for a scalar. */
static enum kind parameter_kind(object *kernel, cl_uint index) {
  cl_uint space, access;
  clGetKernelArgInfo(kernel->kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, 4, &space, NULL);
  clGetKernelArgInfo(kernel->kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER, 4, &access, NULL);
  if (access != CL_KERNEL_ARG_ACCESS_NONE) return IMAGE;
  return space == CL_KERNEL_ARG_ADDRESS_GLOBAL ? MEMORY : DEAD;
}

/* --- Running commands --- */

static ze_result_t launch(command *c) {
  object *kernel = c->subject;
  for (cl_uint k = 0; k < kernel->argument_count; k++) {
    argument *a = &c->arguments[k];
    enum kind kind = parameter_kind(kernel, k);
    void *value = kind == IMAGE ? (void *)&((object *)a->value)->image : &a->value;
    REQUIRE(CL_SUCCESS == (kind == MEMORY
                               ? clSetKernelArgSVMPointer(kernel->kernel, k, real((void *)a->value))
                               : clSetKernelArg(kernel->kernel, k, a->size, value)));
  }
  size_t *group = kernel->extents, total = c->size * group[0];
  REQUIRE(!clEnqueueNDRangeKernel(cl_queue, kernel->kernel, 1, NULL, &total, group, 0, NULL, NULL));
  REQUIRE(clFinish(cl_queue) == CL_SUCCESS);
  return OK;
}

static ze_result_t run(command *c) {
  ze_result_t status = c->action == LAUNCH ? launch(c) : OK;
  if (c->action == COPY) memcpy(c->target, c->source, c->size);
  for (size_t at = 0; c->action == FILL && at < c->size; at += c->pattern_size)
    memcpy(c->target + at, c->pattern, c->pattern_size);
  if (c->action == COPY_TO_IMAGE)
    REQUIRE(!clEnqueueWriteImage(cl_queue, c->subject->image, true, (size_t[3]){0},
                                 c->subject->extents, 0, 0, c->source, 0, NULL, NULL));
  if (c->signal) c->signal->is_signalled = true, c->signal->list = NULL;
  while (c->used_count) c->used[--c->used_count]->users--;
  stand_in_commands_run += c->action != BARRIER;
  free(c);
  return status;
}

/* Runs one barrier, or all that come before the next one, from the last to the first. */
static ze_result_t advance(object *list) {
  command *c = list->first;
  list->first = c->next;
  list->size--;
  bool is_last = c->action == BARRIER || !c->next || c->next->action == BARRIER;
  ze_result_t later = is_last ? OK : advance(list), own = run(c);
  return later ? later : own;
}

/* --- Queueing commands --- */

ze_result_t zeCommandListCreateImmediate(ze_context_handle_t h, ze_device_handle_t device,
                                         const ze_command_queue_desc_t *desc,
                                         ze_command_list_handle_t *result) {
  LOCKED;
  TAKE(context, h, CONTEXT);
  TAGGED(desc, COMMAND_QUEUE_DESC);
  REQUIRE(desc->ordinal == 1 && desc->mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
  REQUIRE(desc->flags == 0); /* In-order lists are slow in Intel's driver 25.05. */
  *result = make(LIST, context, device);
  return OK;
}

static bool use(command *c, object *list, object *used) {
  if (!used || used->context != list->context) return false;
  if (used->device && is_arc(used->device) != is_arc(list->device)) return false;
  c->used[c->used_count++] = used;
  return true;
}

static bool use_range(command *c, object *list, const char *start, size_t size) {
  object *memory = memory_at(start);
  return size > 0 && use(c, list, memory) && memory_at(start + size - 1) == memory;
}

static ze_result_t append(object *list, command *c, ze_event_handle_t signal) {
  if (signal) {
    TAKE(event, signal, EVENT);
    REQUIRE(!event->is_signalled && !event->list && use(c, list, event));
    c->signal = event;
    event->list = list;
  }
  for (int k = 0; k < c->used_count; k++) c->used[k]->users++;
  c = memcpy(malloc(sizeof *c), c, sizeof *c);
  *(list->first ? &list->last->next : &list->first) = c;
  list->last = c;
  return ++list->size > MAX_QUEUED ? advance(list) : OK;
}

#define EVENTS ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *waits
#define APPENDING LOCKED; TAKE(list, h, LIST); REQUIRE(wait_count == 0)

ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t h, EVENTS) {
  APPENDING;
  return append(list, &(command){BARRIER}, signal);
}

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t h, void *target,
                                          const void *source, size_t size, EVENTS) {
  APPENDING;
  command c = {COPY, real(target), real(source), .size = size};
  /* The API allows ordinary memory, but Intel's driver 25.05 then waits for the whole queue. */
  REQUIRE(use_range(&c, list, target, size) && use_range(&c, list, source, size));
  REQUIRE(c.target + size <= c.source || c.source + size <= c.target);
  return append(list, &c, signal);
}

ze_result_t zeCommandListAppendMemoryFill(ze_command_list_handle_t h, void *target,
                                          const void *pattern, size_t width, size_t size, EVENTS) {
  APPENDING;
  command c = {FILL, real(target), .size = size, .pattern_size = width};
  REQUIRE(width <= sizeof c.pattern && __builtin_popcount(width) == 1 && size % width == 0);
  REQUIRE(use_range(&c, list, target, size));
  memcpy(c.pattern, pattern, width);
  return append(list, &c, signal);
}

ze_result_t zeCommandListAppendImageCopyFromMemory(ze_command_list_handle_t h, ze_image_handle_t to,
                                                   const void *source,
                                                   const ze_image_region_t *region, EVENTS) {
  APPENDING;
  TAKE(image, to, IMAGE);
  command c = {COPY_TO_IMAGE, .source = real(source), .subject = image};
  size_t size = sizeof(float) * image->extents[0] * image->extents[1] * image->extents[2];
  REQUIRE(!region && use(&c, list, image) && use_range(&c, list, source, size));
  return append(list, &c, signal);
}

ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t h, ze_kernel_handle_t what,
                                            const ze_group_count_t *groups, EVENTS) {
  APPENDING;
  TAKE(kernel, what, KERNEL);
  command c = {LAUNCH, .size = groups->groupCountX, .subject = kernel};
  REQUIRE(c.size > 0 && c.size <= MAX_GROUPS(list->device) && kernel->extents[0] > 0);
  REQUIRE(groups->groupCountY == 1 && groups->groupCountZ == 1 && use(&c, list, kernel));
  for (cl_uint k = 0; k < kernel->argument_count; k++) {
    c.arguments[k] = kernel->arguments[k];
    object *value = (object *)c.arguments[k].value;
    enum kind kind = parameter_kind(kernel, k);
    REQUIRE(c.arguments[k].size > 0);
    if (kind == MEMORY) REQUIRE(use(&c, list, memory_at(value)));
    if (kind == IMAGE) REQUIRE(value->kind == IMAGE && use(&c, list, value));
  }
  if (stand_in_failing_launches && stand_in_failing_launches--)
    return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  return append(list, &c, signal);
}

/* --- Events --- */

ze_result_t zeEventPoolCreate(ze_context_handle_t h, const ze_event_pool_desc_t *desc,
                              uint32_t count, ze_device_handle_t *visible_to,
                              ze_event_pool_handle_t *result) {
  LOCKED;
  TAKE(context, h, CONTEXT);
  TAGGED(desc, EVENT_POOL_DESC);
  REQUIRE(desc->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
  object *pool = make(POOL, context, NULL);
  pool->size = desc->count;
  *result = (void *)pool;
  return OK;
}

ze_result_t zeEventCreate(ze_event_pool_handle_t h, const ze_event_desc_t *desc,
                          ze_event_handle_t *result) {
  LOCKED;
  TAKE(pool, h, POOL);
  TAGGED(desc, EVENT_DESC);
  REQUIRE(desc->index < pool->size && desc->signal & ZE_EVENT_SCOPE_FLAG_HOST);
  *result = make(EVENT, pool, NULL);
  return OK;
}

ze_result_t zeEventQueryStatus(ze_event_handle_t h) {
  LOCKED;
  TAKE(event, h, EVENT);
  return event->is_signalled ? OK : ZE_RESULT_NOT_READY;
}

ze_result_t zeEventHostReset(ze_event_handle_t h) {
  LOCKED;
  TAKE(event, h, EVENT);
  REQUIRE(event->list == NULL);
  event->is_signalled = false;
  return OK;
}

ze_result_t zeEventHostSynchronize(ze_event_handle_t h, uint64_t nanoseconds) {
  __atomic_add_fetch(&stand_in_waits, 1, __ATOMIC_SEQ_CST);
  for (uint64_t waited = 0; stand_in_is_stalled; waited += 1000000, usleep(1000))
    if (waited >= nanoseconds) return zeEventQueryStatus(h);
  LOCKED;
  TAKE(event, h, EVENT);
  if (stand_in_is_lost) return ZE_RESULT_ERROR_DEVICE_LOST;
  REQUIRE(event->is_signalled || event->list); /* Or it would wait for ever. */
  ze_result_t status = OK;
  while (!status && !event->is_signalled) status = advance(event->list);
  return status;
}

#include "tables.c" /* Which `level_zero_support.py` writes from the headers. */
