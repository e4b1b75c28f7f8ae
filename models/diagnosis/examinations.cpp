#include "models/diagnosis/examinations.h"

#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <thread>

#include "core/cuda_loader.h"
#include "core/fail.h"
#include "dist/communicator.h"
#include "dist/mpi_loader.h"
#include "trainer/determinism.h"
#include "trainer/ops/elementwise.h"
#include "trainer/ops/matmul.h"
#include "trainer/process.h"
#include "trainer/watchdog.h"

namespace trainer {
namespace {

/// What follows `mark` on the first line that starts with `key`, without quotes and blanks around it.
std::string entry_in(const char* path, std::string_view key, char mark) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find_first_not_of(" \"", line.find(mark) + 1);
    if (line.starts_with(key) && first != std::string::npos)
      return line.substr(first, line.find_last_not_of(" \"") + 1 - first);
  }
  return "unknown";
}

std::string operating_system() {
  utsname names{};
  uname(&names);
  return fmt::format("{}, {} {} on {}, glibc {}", entry_in("/etc/os-release", "PRETTY_NAME", '='), names.sysname,
                     names.release, names.machine, gnu_get_libc_version());
}

void examine_features(Findings& findings) {
  std::istringstream all(entry_in("/proc/cpuinfo", "flags", ':') + " " + entry_in("/proc/cpuinfo", "Features", ':'));
  std::vector<std::string> features;
  for (std::string flag; all >> flag;) {
    if (flag.starts_with("avx") || flag == "fma" || flag == "sse4_2" || flag == "asimd" || flag == "sve")
      features.push_back(flag);
  }
  findings.fact("CPU features", fmt::format("{}", fmt::join(features, " ")));
  findings.check("CPU kernels",
                 [] { return fmt::format("{}, out of {}", instruction_set(), fmt::join(instruction_sets(), ", ")); });
}

std::string settings() {
  std::vector<std::string_view> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("TRAINER_") || text.starts_with("CUDA_VISIBLE_DEVICES=")) found.push_back(text);
  }
  std::ranges::sort(found);
  return found.empty() ? "none" : fmt::format("{}", fmt::join(found, " "));
}

/// A product of small whole numbers is exact, so each instruction set must give what a plain loop does.
std::string test_cpu() {
  constexpr int64_t kSize = 96;
  std::vector<float> values(kSize * kSize);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 13) - 6;
  std::vector<float> expected(values.size());
  for (int64_t i = 0; i < kSize * kSize; ++i) {
    for (int64_t k = 0; k < kSize; ++k) expected[i] += values[i / kSize * kSize + k] * values[k * kSize + i % kSize];
  }
  const DeviceScope on_host(Device::cpu());
  const Tensor square({kSize, kSize}, values);
  for (const std::string& set : instruction_sets()) {
    set_instruction_set(set);
    if (matmul(square, square).to_vector() == expected) continue;
    fail<DeviceError>("a product by the {} kernels is wrong: test the memory, and build without -ffast-math.", set);
  }
  return "passed";
}

/// Making a communicator sends a known pattern through it.
std::string test_sums(const std::vector<Device>& devices) {
  make_communicator({devices, {static_cast<int>(devices.size())}, default_time_limit()});
  return "passed";
}

void check_chosen_device(Findings& findings, const std::vector<Device>& working) {
  const char* text = std::getenv("TRAINER_DEVICE");
  if (text == nullptr || *text == '\0')
    return findings.fact("Default device", std::ranges::count(working, Device::cuda(0)) > 0 ? "cuda:0" : "cpu");
  findings.check("Default device", [&] {
    const Device chosen = parse_device(text);
    if (chosen != Device::cpu() && std::ranges::count(working, chosen) == 0)
      fail<DeviceError>("TRAINER_DEVICE asks for {}, which cannot be used: choose another, or unset it.", chosen);
    return to_string(chosen);
  });
}

}  // namespace

void examine_machine(Findings& findings) {
  findings.fact("libtrainer", fmt::format("{} from {}", TRAINER_VERSION, file_of(reinterpret_cast<void*>(test_cpu))));
  findings.fact("Compiler", TRAINER_COMPILER);
  findings.fact("OS", operating_system());
  findings.fact("CPU", entry_in("/proc/cpuinfo", "model name", ':'));
  examine_features(findings);
  findings.fact("Settings", settings());
  findings.check("Determinism", [] { return to_string(determinism()); });
  const bool has_threads = findings.check("Threads", [] {
    return fmt::format("{}, with {} in the machine", thread_count(), std::thread::hardware_concurrency());
  });
  if (has_threads) findings.check("CPU self-test", [] { return test_cpu(); });
}

void examine_mpi(Findings& findings) try {
  const MpiModule& module = load_mpi_module();
  findings.library(
      "MPI", module.built_with, [&] { return module.loaded(); }, Findings::Need::Required);
} catch (const std::runtime_error& error) {
  process_count() > 1 ? findings.error("MPI", "none", error.what())
                      : findings.fact("MPI", fmt::format("none. It is not needed here, but {}.", error.what()));
}

void examine_gpu_libraries(Findings& findings) try {
  cuda_module_anyway().examine_libraries(findings);
} catch (const NoGpu&) {
  findings.fact("CUDA", "not in this build");
} catch (const DeviceError& error) {
  findings.error("CUDA", "none", error.what());
}

void examine_gpus(Findings& findings) {
  std::vector<Device> working;
  try {
    cuda_module_anyway().examine_cards(findings);
    for (int index = 0; index < gpu_count(); ++index) {
      const Device gpu = Device::cuda(index);
      if (findings.check(to_string(gpu) + " self-test", [&] { return backend(gpu), std::string("passed"); }))
        working.push_back(gpu);
    }
  } catch (const NoGpu& absent) {
    absent.card_seen ? findings.warning("GPU", "a card that cannot be used", absent.what())
                     : findings.fact("GPU", "no GPU was found, so training runs on the CPU");
  } catch (const DeviceError&) {
    findings.fact("GPU", "unknown, since the CUDA back end does not load");
  }
  if (working.size() > 1) findings.check("Sums between GPUs", [&] { return test_sums(working); });
  check_chosen_device(findings, working);
}

}  // namespace trainer
