// A double of the HIP runtime. AMD's header declares each function, constant and structure.
//
// It checks every handle, address and current device, and runs queued work as late as HIP may:
// at the next wait. What a real runtime might not survive is a violation, which is kept for the
// tests to find. The capitalized macros come from AMD's bindings, where ROCm 6 left the header.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "workgroup.h"

// Another library's stream. Nothing but events and waits for the device orders it with the null one.
struct ihipStream_t {
  std::deque<std::function<void()>> queue;
  std::vector<std::function<void()>> graph;
  size_t finished;
  bool is_capturing;
};
struct ihipEvent_t {
  int device;
  size_t position;
  bool is_recorded;
  hipStream_t stream = nullptr;
};
struct ihipModule_t {
  int device;
  void* library;
  size_t busy_until;
  std::shared_ptr<int> users = std::make_shared<int>();  // Each launch on another stream has a copy.
};
struct ihipModuleSymbol_t {
  int device;
  hipModule_t module;
  const Entry* entry;
};

namespace {

enum Images { NONE, UNFILTERED, FILTERED };
constexpr int DEVICES = 3, TEXTURE_LIMIT = 2048;
constexpr size_t CAPACITY = size_t(1) << 30;

struct Device {
  const char *name, *architecture;
  unsigned wavefront_size;
  Images images;
  std::deque<std::function<void()>> queue = {};
  size_t queued = 0, allocated = 0;
  hipError_t fault = hipSuccess;
};
enum Space { DEVICE, PINNED, REGISTERED, MANAGED };
struct Block {
  int device;
  size_t size;
  Space space;
  char* on_device;
};
struct Image {
  int device;
  hipExtent extent;
  std::vector<float> texels;
  size_t busy_until;
};
struct Texture {
  int device;
  Image* image;
};

// Never destroyed, as finalizers may call in while the process exits.
auto& devices =
    *new std::vector<Device>{{"Double of an MI210", "gfx90a:sramecc+:xnack-", 64, UNFILTERED},
                             {"Double of an MI300X", "gfx942:sramecc+:xnack-", 64, NONE},
                             {"Double of a W7900", "gfx1100", 32, FILTERED}};
auto& blocks = *new std::map<char*, Block>;
auto& handles = *new std::map<const void*, std::string>;  // Each with its kind.
auto& failures = *new std::map<std::string, hipError_t>;  // For the next call of a function.
auto& calls = *new std::map<std::string, size_t>;
auto& violations = *new std::string;
auto& streams = *new std::deque<ihipStream_t>;  // All of device 0.
std::recursive_mutex lock;
std::atomic<bool> is_held;
std::atomic<int> waiting;
pid_t started_in;
thread_local int current;
thread_local hipError_t last_error;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

hipError_t violation(const char* function, const char* rule) {
  violations += std::string(function) + " needs " + rule + "\n";
  return last_error = hipErrorInvalidValue;
}

#define REQUIRE(rule) \
  if (!(rule)) return violation(__func__, #rule)
#define ENTER_EARLY             \
  std::unique_lock guard(lock); \
  ++calls[__func__];            \
  if (auto failure = failures.extract(__func__)) return last_error = failure.mapped()
#define ENTER  \
  ENTER_EARLY; \
  REQUIRE(started_in == getpid())

bool is_live(const void* handle, const char* kind) {
  return handles.count(handle) && handles[handle] == kind;
}

template <typename T>
T* keep(T* handle, const char* kind) {
  return handles[handle] = kind, handle;
}

std::pair<char* const, Block>* block_at(const void* address) {
  auto after = blocks.upper_bound((char*)address);
  if (after == blocks.begin()) return nullptr;
  auto& found = *--after;
  return (char*)address < found.first + found.second.size ? &found : nullptr;
}

bool device_reaches(int device, const void* address, size_t size) {
  auto* found = block_at(address);
  if (!found) return false;
  auto& [start, block] = *found;
  return (char*)address + size <= start + block.size && block.on_device == start &&
         (block.space != DEVICE || block.device == device);
}

size_t finished(int device) { return devices[device].queued - devices[device].queue.size(); }

size_t enqueue(std::function<void()> work) {
  devices[current].queue.push_back(std::move(work));
  return ++devices[current].queued;
}

hipError_t enqueue_on(hipStream_t stream, std::function<void()> work) {
  if (!stream) return enqueue(work), hipSuccess;
  REQUIRE(is_live(stream, "stream") && current == 0);
  stream->is_capturing ? stream->graph.push_back(work) : stream->queue.push_back(work);
  return hipSuccess;
}

hipError_t run_until(int device, size_t position) {
  while (finished(device) < position) {
    devices[device].queue.front()();
    devices[device].queue.pop_front();
  }
  return devices[device].fault ? last_error = devices[device].fault : hipSuccess;
}

void run_until(hipStream_t stream, size_t position) {
  for (; stream->finished < position; ++stream->finished) {
    stream->queue.front()();
    stream->queue.pop_front();
  }
}

size_t end_of(hipStream_t stream) { return stream->finished + stream->queue.size(); }

bool is_any_capturing() {
  return std::any_of(streams.begin(), streams.end(), [](auto& each) { return each.is_capturing; });
}

void wait_while_held() {
  for (++waiting; is_held;) usleep(1000);
  --waiting;
}

// With the lock held, as ROCm 7.1 holds a stream's.
hipError_t drain() {
  if (!devices[current].queue.empty()) wait_while_held();
  return run_until(current, devices[current].queued);
}

hipError_t allocate(void** address, size_t size, Space space) {
  REQUIRE(!is_any_capturing() || capture_mode == hipStreamCaptureModeRelaxed);
  if (size > CAPACITY - devices[current].allocated) return last_error = hipErrorOutOfMemory;
  char* start = (char*)aligned_alloc(256, (size + 255) / 256 * 256);
  memset(start, 0xCD, std::min(size, size_t(1) << 22));  // New memory is not zero.
  blocks[start] = {current, size, space, start};
  devices[current].allocated += size;
  *address = start;
  return hipSuccess;
}

template <typename Unit>
hipError_t fill(void* target, Unit value, size_t count, hipStream_t stream) {
  REQUIRE(count && size_t(target) % sizeof value == 0);
  REQUIRE(device_reaches(current, target, count * sizeof value));
  return enqueue_on(stream, [=] { std::fill_n((Unit*)target, count, value); });
}

// Linear filtering, in unnormalized coordinates, clamped at the edges.
float sample(void* handle, float x, float y, float z) {
  if (!is_live(handle, "texture")) return (void)violation("tex3D", "a live texture"), NAN;
  const Image& image = *((Texture*)handle)->image;
  const double at[] = {z - 0.5, y - 0.5, x - 0.5};
  const size_t extents[] = {image.extent.depth, image.extent.height, image.extent.width};
  double total = 0;
  for (int corner = 0; corner < 8; ++corner) {
    double weight = 1;
    size_t index = 0;
    for (int axis = 0; axis < 3; ++axis) {
      double inside = std::fmin(std::fmax(at[axis], 0), extents[axis] - 1),
             low = std::floor(inside);
      bool is_high = corner >> axis & 1;
      weight *= is_high ? inside - low : 1 - (inside - low);
      index = index * extents[axis] + std::min(size_t(low) + is_high, extents[axis] - 1);
    }
    total += weight * image.texels[index];
  }
  return total;
}

}  // namespace

// --- For the tests ---

extern "C" {

const char* double_take_violations() {
  static std::string taken;
  std::unique_lock guard(lock);
  return (taken = std::exchange(violations, "")).c_str();
}
void double_fail_next(const char* function, hipError_t status) {
  std::unique_lock guard(lock);
  failures[function] = status;
}
size_t double_calls(const char* function) {
  std::unique_lock guard(lock);
  return calls[function];
}
size_t double_live(const char* kind) {
  std::unique_lock guard(lock);
  return std::count_if(handles.begin(), handles.end(),
                       [&](auto& each) { return each.second == kind; });
}
size_t double_queued(int device) { return devices[device].queue.size(); }
size_t double_allocated(int device) { return devices[device].allocated; }
void double_set_fault(int device, hipError_t status) { devices[device].fault = status; }
void double_hold(bool holds) { is_held = holds; }  // No wait ends meanwhile.
int double_waiting() { return waiting; }

int double_new_stream() { return keep(&streams.emplace_back(), "stream"), streams.size() - 1; }
void double_get_stream(int number, hipStream_t* stream) { *stream = &streams[number]; }
size_t double_queued_in(int number) { return streams[number].queue.size(); }
void double_finish(int number) { run_until(&streams[number], end_of(&streams[number])); }
void double_capture(int number, bool is_on) { streams[number].is_capturing = is_on; }
void double_replay(int number) {
  for (auto& work : streams[number].graph) streams[number].queue.push_back(work);
}

hipError_t hipGetDevicePropertiesR0600(char* properties, int device) {
  ENTER;
  REQUIRE(0 <= device && device < DEVICES);
  strcpy(properties + NAME_OFFSET, devices[device].name);
  strcpy(properties + ARCHITECTURE_OFFSET, devices[device].architecture);
  memcpy(properties + MEMORY_OFFSET, &CAPACITY, sizeof CAPACITY);
  return hipSuccess;
}

}  // extern "C"

// --- Devices ---

hipError_t hipRuntimeGetVersion(int* version) {
  ENTER_EARLY;
  const char* chosen = getenv("HIP_DOUBLE_VERSION");
  *version = chosen ? atoi(chosen) : 60342134;
  return hipSuccess;
}

hipError_t hipInit(unsigned flags) {
  ENTER_EARLY;
  REQUIRE(flags == 0 && (!started_in || started_in == getpid()));
  started_in = getpid();
  return hipSuccess;
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
const char* hipGetErrorString(hipError_t) { return "the double says no"; }

hipError_t hipGetDeviceCount(int* count) {
  ENTER;
  return *count = DEVICES, hipSuccess;
}
hipError_t hipGetDevice(int* device) {
  ENTER;
  return *device = current, hipSuccess;
}
hipError_t hipDeviceSynchronize() {
  ENTER;
  REQUIRE(!is_any_capturing());
  if (current == 0)
    for (auto& stream : streams) run_until(&stream, end_of(&stream));
  return drain();
}

hipError_t hipSetDevice(int device) {
  ENTER;
  REQUIRE(0 <= device && device < DEVICES);
  return current = device, hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  ENTER;
  REQUIRE(0 <= device && device < DEVICES);
  switch (attribute) {
    case hipDeviceAttributeMaxGridDimX: return *value = INT32_MAX, hipSuccess;
    case hipDeviceAttributeImageSupport: return *value = devices[device].images != NONE, hipSuccess;
    case hipDeviceAttributeMaxTexture3DWidth: return *value = 4 * TEXTURE_LIMIT, hipSuccess;
    case hipDeviceAttributeMaxTexture3DHeight: return *value = 2 * TEXTURE_LIMIT, hipSuccess;
    case hipDeviceAttributeMaxTexture3DDepth: return *value = TEXTURE_LIMIT, hipSuccess;
    default: return violation(__func__, "an attribute that the double knows");
  }
}

// --- Events ---

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  ENTER;
  REQUIRE((flags | hipEventBlockingSync) == (hipEventDisableTiming | hipEventBlockingSync));
  return *event = keep(new ihipEvent_t{current, 0, false}, "event"), hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  ENTER;
  REQUIRE(is_live(event, "event") && event->device == current);
  REQUIRE(!stream || (is_live(stream, "stream") && !stream->is_capturing));
  *event = {current, stream ? end_of(stream) : devices[current].queued, true, stream};
  return hipSuccess;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  ENTER;
  REQUIRE(!flags && is_live(event, "event") && event->is_recorded && stream != event->stream);
  REQUIRE(!stream || (is_live(stream, "stream") && !stream->is_capturing));
  auto wait = [point = *event] {
    if (point.stream) return run_until(point.stream, point.position);
    (void)run_until(point.device, point.position);
  };
  return enqueue_on(stream, wait);
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  ENTER;
  REQUIRE(is_live(stream, "stream"));
  *status = stream->is_capturing ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  ENTER;
  return std::swap(*mode, capture_mode), hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  ENTER;
  REQUIRE(is_live(event, "event") && event->is_recorded && !event->stream);
  guard.unlock(), wait_while_held(), guard.lock();
  return run_until(event->device, event->position);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  ENTER;
  REQUIRE(is_live(event, "event"));
  return handles.erase(event), delete event, hipSuccess;
}

// --- Memory ---

hipError_t hipMalloc(void** address, size_t size) {
  ENTER;
  REQUIRE(size);  // HIP would give a null pointer.
  return allocate(address, size, DEVICE);
}
hipError_t hipHostMalloc(void** address, size_t size, unsigned) {
  ENTER;
  return allocate(address, size, PINNED);
}
hipError_t hipMallocManaged(void** address, size_t size, unsigned) {
  ENTER;
  return allocate(address, size, MANAGED);
}

// Only for a shared mapping, of which it makes a second.
hipError_t hipHostRegister(void* address, size_t size, unsigned) {
  ENTER;
  char* alias = (char*)mremap(address, 0, size, MREMAP_MAYMOVE);
  REQUIRE(alias != MAP_FAILED);
  blocks[(char*)address] = blocks[alias] = {current, size, REGISTERED, alias};
  return hipSuccess;
}

hipError_t hipHostUnregister(void* address) {
  ENTER;
  REQUIRE(blocks.count((char*)address) && blocks[(char*)address].space == REGISTERED);
  Block block = blocks.extract((char*)address).mapped();
  return blocks.erase(block.on_device), munmap(block.on_device, block.size), hipSuccess;
}

hipError_t hipHostGetDevicePointer(void** on_device, void* address, unsigned flags) {
  ENTER;
  auto* found = block_at(address);
  REQUIRE(!flags && found && (found->second.space == PINNED || found->second.space == REGISTERED));
  return *on_device = found->second.on_device + ((char*)address - found->first), hipSuccess;
}

hipError_t hipFree(void* address) {
  ENTER;
  REQUIRE(blocks.count((char*)address));
  (void)drain();
  Block block = blocks.extract((char*)address).mapped();
  devices[block.device].allocated -= block.size;
  return free(address), hipSuccess;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  ENTER;
  auto* found = block_at(address);
  if (!found) return last_error = hipErrorInvalidValue;
  const Block& block = found->second;
  int type = block.space == DEVICE    ? TYPE_DEVICE
             : block.space == MANAGED ? TYPE_MANAGED
                                      : TYPE_HOST;
  *attributes = {};
  memcpy(&attributes->memoryType, &type, sizeof type);
  attributes->device = block.device, attributes->isManaged = block.space == MANAGED;
  return hipSuccess;
}

hipError_t hipMemcpy(void* target, const void* source, size_t size, hipMemcpyKind kind) {
  ENTER;
  REQUIRE(size && kind == hipMemcpyDefault);
  REQUIRE(device_reaches(current, target, size) || device_reaches(current, source, size));
  if (hipError_t fault = drain()) return fault;
  return memmove(target, source, size), hipSuccess;
}

hipError_t hipMemcpyAsync(void* target, const void* source, size_t size, hipMemcpyKind kind,
                          hipStream_t stream) {
  ENTER;
  REQUIRE(size && kind == hipMemcpyDefault);
  REQUIRE(device_reaches(current, target, size) && device_reaches(current, source, size));
  REQUIRE((char*)target + size <= source || (char*)source + size <= target);
  return enqueue_on(stream, [=] { memcpy(target, source, size); });
}

hipError_t hipMemsetD8Async(void* target, unsigned char value, size_t count, hipStream_t stream) {
  ENTER;
  return fill(target, value, count, stream);
}
hipError_t hipMemsetD16Async(void* target, unsigned short value, size_t count, hipStream_t stream) {
  ENTER;
  return fill(target, value, count, stream);
}
hipError_t hipMemsetD32Async(void* target, int value, size_t count, hipStream_t stream) {
  ENTER;
  return fill(target, value, count, stream);
}

// --- Textures ---

hipError_t hipMalloc3DArray(hipArray** array, const hipChannelFormatDesc* texel, hipExtent extent,
                            unsigned flags) {
  ENTER;
  REQUIRE(devices[current].images != NONE && flags == hipArrayDefault);
  REQUIRE(texel->x == 32 && !texel->y && !texel->z && !texel->w);
  REQUIRE(texel->f == hipChannelFormatKindFloat);
  REQUIRE(extent.width <= 4 * TEXTURE_LIMIT && extent.height <= 2 * TEXTURE_LIMIT);
  size_t count = extent.width * extent.height * extent.depth;
  REQUIRE(count && extent.depth <= TEXTURE_LIMIT);
  *array = (hipArray*)keep(new Image{current, extent, std::vector<float>(count, NAN), 0}, "image");
  return hipSuccess;
}

hipError_t hipFreeArray(hipArray* array) {
  ENTER;
  Image* image = (Image*)array;
  REQUIRE(is_live(image, "image") && finished(image->device) >= image->busy_until);
  for (auto& [handle, kind] : handles)
    REQUIRE(kind != "texture" || ((Texture*)handle)->image != image);
  return handles.erase(image), delete image, hipSuccess;
}

hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* copy, hipStream_t stream) {
  ENTER;
  Image* image = (Image*)copy->dstArray;
  REQUIRE(!stream && is_live(image, "image") && image->device == current);
  REQUIRE(!copy->srcArray && !copy->dstPtr.ptr && copy->kind == hipMemcpyDefault);
  for (hipPos corner : {copy->srcPos, copy->dstPos}) REQUIRE(!corner.x && !corner.y && !corner.z);
  REQUIRE(!memcmp(&copy->extent, &image->extent, sizeof(hipExtent)));  // In texels, for an array.
  hipPitchedPtr rows = copy->srcPtr;
  REQUIRE(rows.pitch == image->extent.width * sizeof(float) && rows.ysize == image->extent.height);
  size_t size = image->texels.size() * sizeof(float);
  REQUIRE(device_reaches(current, rows.ptr, size));
  image->busy_until = enqueue([=] { memcpy(image->texels.data(), rows.ptr, size); });
  return hipSuccess;
}

hipError_t hipCreateTextureObject(hipTextureObject_t* texture, const hipResourceDesc* resource,
                                  const hipTextureDesc* sampling, const hipResourceViewDesc* view) {
  ENTER;
  Image* image = (Image*)resource->res.array.array;
  REQUIRE(resource->resType == hipResourceTypeArray && !view);
  REQUIRE(is_live(image, "image") && image->device == current);
  for (auto mode : sampling->addressMode) REQUIRE(mode == hipAddressModeClamp);
  REQUIRE(sampling->filterMode == hipFilterModeLinear && !sampling->normalizedCoords);
  REQUIRE(sampling->readMode == hipReadModeElementType && !sampling->sRGB);
  if (devices[current].images != FILTERED) return last_error = hipErrorNotSupported;
  return *texture = (hipTextureObject_t)keep(new Texture{current, image}, "texture"), hipSuccess;
}

hipError_t hipDestroyTextureObject(hipTextureObject_t texture) {
  ENTER;
  REQUIRE(is_live(texture, "texture") && ((Texture*)texture)->device == current);
  return handles.erase(texture), delete (Texture*)texture, hipSuccess;
}

// --- Kernels ---

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  ENTER;
  char architecture[64];
  size_t size;
  if (sscanf((char*)image, "%63s %zu", architecture, &size) != 2)
    return last_error = hipErrorInvalidImage;
  REQUIRE(!strcmp(architecture, devices[current].architecture));
  char path[] = P_tmpdir "/hip-double-XXXXXX";
  int file = mkstemp(path);
  bool is_written = write(file, strchr((char*)image, '\n') + 1, size) == ssize_t(size);
  void* library = is_written ? dlopen(path, RTLD_NOW) : nullptr;
  close(file), unlink(path);
  if (!library) return violation(__func__, is_written ? dlerror() : "room on the disk");
  *(Lanes**)dlsym(library, "lanes") = &workgroup::lanes;
  return *module = keep(new ihipModule_t{current, library, 0}, "module"), hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
  ENTER;
  REQUIRE(is_live(module, "module") && module->device == current);
  REQUIRE(finished(current) >= module->busy_until && module->users.use_count() == 1);
  std::erase_if(handles, [&](auto& each) {
    return each.second == "function" && ((hipFunction_t)each.first)->module == module;
  });
  return dlclose(module->library), handles.erase(module), delete module, hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  ENTER;
  REQUIRE(is_live(module, "module") && module->device == current);
  auto entry = (const Entry*)dlsym(module->library, (name + std::string("_entry")).c_str());
  REQUIRE(entry);
  return *function = keep(new ihipModuleSymbol_t{current, module, entry}, "function"), hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned groups, unsigned rows,
                                 unsigned layers, unsigned threads, unsigned height, unsigned depth,
                                 unsigned shared_bytes, hipStream_t stream, void** arguments,
                                 void** extra) {
  ENTER;
  REQUIRE(is_live(function, "function") && function->device == current);
  REQUIRE(rows == 1 && layers == 1 && height == 1 && depth == 1 && !shared_bytes && !extra);
  REQUIRE(groups && threads && threads <= workgroup::SIZE &&
          size_t(groups) * threads <= UINT32_MAX);
  const Entry* entry = function->entry;
  std::vector<void*> words;  // HIP copies the arguments before it returns.
  for (const Parameter* parameter = entry->parameters; parameter->size; ++parameter) {
    void* word = nullptr;
    memcpy(&word, *arguments++, parameter->size);
    REQUIRE(!parameter->is_pointer || !word || device_reaches(current, word, 0));
    words.push_back(word);
  }
  auto work = [=, device = current, user = stream ? function->module->users : nullptr]() mutable {
    std::vector<void*> addresses;
    for (void*& word : words) {
      if (entry->parameters[addresses.size()].is_pointer && word && !block_at(word))
        return (void)violation("a queued launch", "its memory until it has run");
      addresses.push_back(&word);
    }
    workgroup::lanes.wavefront_size = devices[device].wavefront_size;
    workgroup::lanes.sample = sample;
    workgroup::run(entry, addresses.data(), groups, threads);
  };
  if (!stream) function->module->busy_until = devices[current].queued + 1;
  return enqueue_on(stream, work);
}
