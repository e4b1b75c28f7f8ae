#include <hwy/targets.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/backend.h"
#include "core/fail.h"
#include "core/float_mode.h"
#include "core/host_memory.h"
#include "core/own_threads.h"

namespace trainer {
namespace {

struct InstructionSet {
  const char* name;
  Target target;
  bool built;
  int64_t highway_target;  // 0 if every CPU runs it.

  bool usable() const { return built && (highway_target == 0 || (hwy::SupportedTargets() & highway_target) != 0); }
};

constexpr bool is_built(std::string_view set) {
  return std::string_view(TRAINER_BUILT_SETS).find(set) != std::string_view::npos;
}

constexpr std::array<InstructionSet, 3> kInstructionSets{{{"avx512", Target::Avx512, is_built("Avx512"), HWY_AVX3},
                                                          {"avx2", Target::Avx2, is_built("Avx2"), HWY_AVX2},
                                                          {"portable", Target::Portable, true, 0}}};

std::atomic<const InstructionSet*> chosen_set = nullptr;

const InstructionSet& current_set() {
  if (chosen_set.load() == nullptr) {
    const char* wanted = std::getenv("TRAINER_INSTRUCTION_SET");
    set_instruction_set(wanted != nullptr && *wanted != '\0' ? wanted : instruction_sets().front());
  }
  return *chosen_set.load();
}

class CpuBackend : public Backend {
 public:
  CachingAllocator& allocator() override { return allocator_; }
  Target target() override { return current_set().target; }
  int workers() override { return OwnThreads::workers(); }

  void run(const Operation& /*operation*/, const Kernel& kernel, Call& call) override {
    Fault fault;
    call.fault = &fault;
    {
      const KernelFloatMode mode;
      kernel.run(call);
    }
    call.fault = nullptr;
    if (fault.raise != nullptr) fault.raise(fault);
  }

  void upload(void* destination, const void* source, int64_t bytes) override { download(destination, source, bytes); }
  void download(void* destination, const void* source, int64_t bytes) override {
    if (bytes > 0) std::memmove(destination, source, bytes);
  }

 private:
  HostMemory memory_;
  CachingAllocator allocator_{Device::cpu(), memory_};
};

}  // namespace

Backend& cpu_backend() {
  static auto* const instance = new CpuBackend;  // Never destroyed: a user's static tensors may outlive any other.
  return *instance;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : kInstructionSets) {
    if (set.usable()) names.emplace_back(set.name);
  }
  return names;
}

std::string instruction_set() { return current_set().name; }

void set_instruction_set(std::string_view name) {
  std::string choices;
  for (const InstructionSet& set : kInstructionSets) {
    if (!set.usable()) continue;
    if (set.name == name) return chosen_set.store(&set);
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", set.name);
  }
  fail<UsageError>("the instruction set '{}' cannot be used here. Choose from: {}.", name, choices);
}

}  // namespace trainer
