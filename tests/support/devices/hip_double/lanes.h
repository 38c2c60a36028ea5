// What a kernel that was compiled for the host needs from the double that runs it.
#pragma once

struct Lanes {
  struct { unsigned x; } thread, group;
  unsigned wavefront_size;
  void (*barrier)();
  // Waits for the wavefront, and gives each lane's word: 0 from those that do not take part.
  const unsigned long long* (*exchange)(unsigned long long word);
  float (*sample)(void* texture, float x, float y, float z);
};

struct Parameter {
  unsigned size;
  bool is_pointer;
};

// Exported for each kernel, as its name followed by "_entry".
struct Entry {
  void (*run)(void** arguments);
  const Parameter* parameters;  // The last has size 0.
  bool waits;                   // For other lanes, at a barrier or an exchange.
};
