#include "trainer/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/cuda_loader.h"
#include "core/recorder.h"
#include "data/hdf5/examination.h"
#include "models/diagnosis/apart.h"
#include "models/diagnosis/examinations.h"
#include "models/diagnosis/json_text.h"
#include "trainer/watchdog.h"

namespace trainer {
namespace {

using Status = Finding::Status;

constexpr std::array<const char*, 3> kStatusNames{"ok", "warning", "error"};
// NCCL may take two minutes to connect, and the driver as long to compile the kernels for a new card.
constexpr Seconds kMostPatience = std::chrono::minutes(3);

struct Part {
  const char* name;
  void (*examine)(Findings&);
  bool uses_cuda;
  const char* fix;
};

constexpr std::array<Part, 5> kParts{
    {{"The machine", examine_machine, false, "build libtrainer again on this machine."},
     {"HDF5", hdf5::examine_library, false, "install HDF5 again, and check LD_LIBRARY_PATH."},
     {"MPI", examine_mpi, false, "install MPI again, and check LD_LIBRARY_PATH."},
     {"NVIDIA's libraries", examine_gpu_libraries, true,
      "keep one whole set of CUDA, cuBLAS, cuDNN and NCCL on LD_LIBRARY_PATH, and check nvidia-smi."},
     {"The GPUs", examine_gpus, true, "check nvidia-smi and dmesg, and reboot if the driver was just updated."}}};

class Forwarder final : public Findings {
 public:
  explicit Forwarder(FunctionRef<void(const Finding&)> take) : take_(take) {}

  void fact(const std::string& name, const std::string& value) override { take_({name, value}); }
  void warning(const std::string& name, const std::string& value, const std::string& problem) override {
    take_({name, value, Status::Warning, problem});
  }
  void error(const std::string& name, const std::string& value, const std::string& problem) override {
    take_({name, value, Status::Error, problem});
  }

 private:
  FunctionRef<void(const Finding&)> take_;
};

Json json_of(const Finding& finding) {
  return {{"name", finding.name},
          {"value", finding.value},
          {"status", kStatusNames[static_cast<int>(finding.status)]},
          {"problem", finding.problem}};
}

Finding finding_of(const Json& json) {
  const auto status = std::ranges::find(kStatusNames, json.at("status").get<std::string>()) - kStatusNames.begin();
  return {json.at("name"), json.at("value"), static_cast<Status>(status), json.at("problem")};
}

void examine(const Part& part, FunctionRef<void(const Finding&)> take) {
  Forwarder findings(take);
  try {
    part.examine(findings);
  } catch (const std::exception& error) {
    findings.error(part.name, "failed", error.what());
  }
}

void examine_apart(const Part& part, Seconds patience, std::vector<Finding>& found) {
  const Outcome outcome = run_apart(patience, [&](FunctionRef<void(const std::string&)> send) {
    set_default_time_limit(patience / 2);  // A stall that the watchdog finds has a better message.
    examine(part, [&](const Finding& finding) { send(json_text(json_of(finding)) + "\n"); });
  });
  std::string last;
  std::istringstream lines(outcome.sent.substr(0, outcome.sent.rfind('\n') + 1));
  for (std::string line; std::getline(lines, line);) last = found.emplace_back(finding_of(Json::parse(line))).name;
  if (outcome.failure.empty()) return;
  found.push_back(
      {part.name, "failed", Status::Error,
       fmt::format("the examination {}{}: {}", outcome.failure, last.empty() ? "" : " after " + last, part.fix)});
}

}  // namespace

bool Diagnosis::is_healthy() const { return std::ranges::count(findings, Status::Error, &Finding::status) == 0; }

Diagnosis doctor() {
  Recorder::interrupt();
  Diagnosis diagnosis;
  const auto keep = [&](const Finding& finding) { diagnosis.findings.push_back(finding); };
  Seconds patience = kMostPatience;
  Forwarder(keep).check("Time limit", [&] {
    patience = std::min(patience, default_time_limit());
    return fmt::format("{:g} s", default_time_limit().count());
  });
  for (const Part& part : kParts)
    part.uses_cuda&& has_loaded_cuda() ? examine(part, keep) : examine_apart(part, patience, diagnosis.findings);
  // The limit reads better last.
  std::rotate(diagnosis.findings.begin(), diagnosis.findings.begin() + 1, diagnosis.findings.end());
  return diagnosis;
}

std::string to_string(const Diagnosis& diagnosis) {
  size_t width = 0;
  for (const Finding& finding : diagnosis.findings) width = std::max(width, finding.name.size());
  std::string text;
  std::string problems;
  for (const auto& [name, value, status, problem] : diagnosis.findings) {
    text += fmt::format("{:{}}  {}\n", name, width, value);
    if (status != Status::Ok)
      problems += fmt::format("\n{}: {}: {}", kStatusNames[static_cast<int>(status)], name, problem);
  }
  return text + (problems.empty() ? "\nNo problem was found." : problems);
}

std::string to_json(const Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const Finding& finding : diagnosis.findings) findings.push_back(json_of(finding));
  return json_text({{"healthy", diagnosis.is_healthy()}, {"findings", findings}}, 2);
}

}  // namespace trainer
