// A double of hipRTC. Its code object is the architecture, a size, and a library for the host.
#include <hip/hiprtc.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <sstream>
#include <string>

struct _hiprtcProgram {
  std::string source, log, code;
};

namespace {

std::mutex lock;
std::set<hiprtcProgram> programs;

bool is_live(hiprtcProgram program) {
  std::lock_guard guard(lock);
  return programs.count(program);
}

std::string contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

std::string entries(const std::string& source) {
  const std::string marker = "\nextern \"C\" __global__ void __launch_bounds__(256) ";
  std::string text;
  for (size_t at = 0; (at = source.find(marker, at)) != source.npos;) {
    at += marker.size();
    std::string name = source.substr(at, source.find('(', at) - at);
    std::string body = source.substr(at, source.find("\n}\n", at) - at);
    bool waits = false;
    for (const char* word : {"__syncthreads", "__ballot", "__shfl"})
      waits |= body.find(word) != body.npos;
    text += "TACK_ENTRY(" + name + (waits ? ", true)\n" : ", false)\n");
  }
  return text;
}

}  // namespace

extern "C" size_t double_live_programs() { return programs.size(); }

hiprtcResult hiprtcVersion(int* major, int* minor) {
  *major = 9, *minor = 0;
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram* program, const char* source, const char*, int,
                                 const char**, const char**) {
  std::lock_guard guard(lock);
  programs.insert(*program = new _hiprtcProgram{source, "", ""});
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
  std::lock_guard guard(lock);
  if (!programs.erase(*program)) return HIPRTC_ERROR_INVALID_PROGRAM;
  delete *program;
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char** options) {
  if (!is_live(program)) return HIPRTC_ERROR_INVALID_PROGRAM;
  const std::string flag = "--offload-arch=";
  std::string architecture;
  for (int k = 0; k < count; ++k)
    if (std::string(options[k]).starts_with(flag)) architecture = options[k] + flag.size();
  if (architecture.empty()) return HIPRTC_ERROR_INVALID_OPTION;

  std::string folder = std::filesystem::temp_directory_path() / "hip-double-XXXXXX";
  if (!mkdtemp(folder.data())) return HIPRTC_ERROR_INTERNAL_ERROR;
  std::ofstream(folder + "/kernel.cpp")
      << (architecture.starts_with("gfx94") ? "#define TACK_NO_IMAGES\n" : "")
      << "#include \"" SOURCES "/device.h\"\n"
      << program->source << entries(program->source);
  std::string command = "cd '" + folder +
                        "' && g++ -std=c++17 -w -pipe -shared -fPIC -fwrapv "
                        "-fno-gnu-unique -fno-exceptions -ffp-contract=off -nostdlib kernel.cpp -o "
                        "kernel.so -lm -lgcc 2>log";
  bool has_failed = std::system(command.c_str());
  std::string library = contents(folder + "/kernel.so");
  program->log = contents(folder + "/log");
  program->code = architecture + " " + std::to_string(library.size()) + "\n" + library;
  std::filesystem::remove_all(folder);
  return has_failed ? HIPRTC_ERROR_COMPILATION : HIPRTC_SUCCESS;
}

#define OUTPUT(name, member)                                                \
  hiprtcResult hiprtcGet##name##Size(hiprtcProgram program, size_t* size) { \
    if (!is_live(program)) return HIPRTC_ERROR_INVALID_PROGRAM;             \
    *size = program->member.size();                                         \
    return HIPRTC_SUCCESS;                                                  \
  }                                                                         \
  hiprtcResult hiprtcGet##name(hiprtcProgram program, char* target) {       \
    if (!is_live(program)) return HIPRTC_ERROR_INVALID_PROGRAM;             \
    std::memcpy(target, program->member.data(), program->member.size());    \
    return HIPRTC_SUCCESS;                                                  \
  }
OUTPUT(Code, code)
OUTPUT(ProgramLog, log)
