#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>

#include "core/cuda_loader.h"
#include "tests/support/expect.h"

namespace trainer::test {
namespace {

/// All that the program prints when TRAINER_DEVICE is `device` and the emulated machine has these settings.
std::string first_use(const std::string& device, const std::string& machine, const std::string& more = "",
                      const std::string& argument = "") {
  const std::string variables = "TRAINER_DEVICE=" + device + " CUDA_EMULATOR=" + machine + " " + more;
  FILE* pipe = popen((variables + " '" FIRST_USE_PROGRAM "' " + argument + " 2>&1").c_str(), "r");
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  EXPECT_EQ(pclose(pipe), 0) << output;
  return output;
}

const std::string kOnCpu = "2 3 on cpu, with 0 KiB\n";

TEST(StartUp, AWorkingGpuIsTheDefaultAndNothingIsReserved) {
  EXPECT_EQ(first_use("", ""), "2 3 on cuda:0, with 0 KiB\n");
}

TEST(StartUp, TheEnvironmentChooses) {
  EXPECT_EQ(first_use("cpu", "driver_version=11000"), kOnCpu);
  EXPECT_EQ(first_use("cuda:1", "devices=2"), "2 3 on cuda:1, with 0 KiB\n");
  EXPECT_TRUE(first_use("gpu", "").starts_with("UsageError: TRAINER_DEVICE: 'gpu' is not a device"));
  EXPECT_NE(first_use("cuda:2", "devices=2").find("the last GPU that this process sees is cuda:1"), std::string::npos);
}

TEST(StartUp, NoGpuIsSilentUnlessOneWasAskedFor) {
  EXPECT_EQ(first_use("", "devices=0"), kOnCpu);
  EXPECT_NE(first_use("cuda", "devices=0").find("sees no GPU"), std::string::npos);
  EXPECT_EQ(first_use("", "driver_version=0") == kOnCpu, !has_nvidia_card());
  EXPECT_NE(first_use("cuda", "driver_version=0").find("no NVIDIA driver is loaded: install one"), std::string::npos);
}

TEST(StartUp, ABackEndThatDoesNotLoadIsASentence) {
  const std::string output = first_use("cuda", "", "TRAINER_CUDA_LIBRARY=/dev/null/library.so");
  EXPECT_NE(output.find("the CUDA back end does not load (/dev/null/library.so"), std::string::npos) << output;
}

TEST(StartUp, EachFailedCheckIsAnErrorIfTheGpuWasAskedForAndOtherwiseSaidOnce) {
  const std::vector<std::array<const char*, 3>> checks{
      {"driver_version=11040", "supports CUDA 11.4", "update the driver"},
      {"compute_capability=61", "compute capability, 6.1", "-DTRAINER_CUDA_ARCHITECTURES=61"},
      {"compute_capability=35", "compute capability, 3.5", "a later card"},
      {"foreign_bytes=4200000000", "only 90 of the card's 4096 MiB are free", "stop the other process"},
      {"fail_allocation=1", "the card is full", "nvidia-smi"},
      {"cublas_missing=1", "cuBLAS does not load", "LD_LIBRARY_PATH"},
      {"cudnn_missing=1", "cuDNN does not load", "install cuDNN 9"},
      {"cudnn_version=8902", "cuDNN 8.9 was found", "install 9."},
      {"cudnn_version=100100", "cuDNN 10.1 was found", "install 9."},
      {"cudnn_cuda_version=11080", "cuDNN is for CUDA 11", "install cuDNN 9 for CUDA"},
      {"compute_capability=61,oldest_kernel_image=52,cudnn_version=91100", "do not support this card", "cuDNN 9.10"},
      {"cudnn_sublibrary_missing=1", "incomplete or of mixed versions", "keep one whole cuDNN"},
      {"corrupt_transfer=1", "self-test of copies to and from the GPU failed", "check the card"},
      {"fail_launch=5", "unspecified launch failure", "the self-test of "}};
  for (const auto& [machine, problem, fix] : checks) {
    const std::string error = first_use("cuda", machine);
    const std::string start = "DeviceError: TRAINER_DEVICE: ";
    ASSERT_TRUE(error.starts_with(start + "cuda:0 cannot be used: ")) << error;
    EXPECT_NE(error.find(problem), std::string::npos) << error;
    EXPECT_NE(error.find(fix), std::string::npos) << error;
    EXPECT_EQ(std::count(error.begin(), error.end(), '\n'), 1) << error;

    const std::string notice = "trainer: running on the CPU (TRAINER_DEVICE=cpu hides this), because ";
    const std::string output = first_use("", machine);
    EXPECT_TRUE(output.starts_with(notice + error.substr(start.size()) + "2 3 on cpu")) << output;
  }
}

testing::AssertionResult doctor_says(const std::string& machine, std::initializer_list<std::string_view> parts,
                                     const std::string& more = "") {
  const std::string report = first_use("", machine, more, "doctor");
  for (const std::string_view part : parts) {
    if (report.find(part) == std::string::npos) return testing::AssertionFailure() << part << " is not in " << report;
  }
  return testing::AssertionSuccess();
}

TEST(Doctor, ListsEachGpuAndTheLibraries) {
  EXPECT_TRUE(doctor_says(
      "devices=2,foreign_bytes=1073741824",
      {"Emulated GPU 1, compute capability 8.6, 3072 of 4096 MiB free", "cuda:1 display time-out", "to cuda:0",
       "cuda:1 self-test", "Sums between GPUs", "cuBLAS", "built with 9.", ", loaded 9.", "NCCL", "for CUDA 1"}));
  EXPECT_TRUE(doctor_says("devices=0,cudnn_missing=1", {"no GPU was found", "No problem was found."}));
  EXPECT_TRUE(doctor_says("nccl_missing=1", {"passed", "No problem was found."}));
}

TEST(Doctor, GivesEachProblemWithItsFix) {
  EXPECT_TRUE(doctor_says("driver_version=11040", {"for CUDA 11.4", "error: Driver: ", "update the driver"}));
  EXPECT_TRUE(
      doctor_says("cudnn_version=8902", {"loaded 8.9.2 from", "error: cuDNN: cuDNN 8.9 was found: install 9."}));
  EXPECT_TRUE(doctor_says("kernel_timeout=1", {"warning: cuda:0 display time-out: ", "train on another card"}));
  EXPECT_TRUE(doctor_says("corrupt_transfer=1", {"error: cuda:0 self-test: ", "copies to and from", "check the card"}));
  EXPECT_TRUE(doctor_says("stall=1", {"error: cuda:0 self-test: ", "cuda:0 has stalled"}, "TRAINER_TIME_LIMIT=6"));
}

TEST(StartUp, WhereCudnnRefusesOurOwnKernelsPassTheSelfTestWithAWarning) {
  const std::string output = first_use("cuda", "cudnn_refuses=1");
  EXPECT_TRUE(output.starts_with("warning: cuDNN does not take the convolution")) << output;
  EXPECT_TRUE(output.ends_with("2 3 on cuda:0, with 0 KiB\n")) << output;
}

TEST(StartUp, TheSelfTestPassesInEveryMode) {
  EXPECT_EQ(first_use("cuda", "", "TRAINER_DETERMINISM=fast"), "2 3 on cuda:0, with 0 KiB\n");
  EXPECT_EQ(first_use("cuda", "cudnn_refuses=1", "TRAINER_DETERMINISM=invariant"), "2 3 on cuda:0, with 0 KiB\n");
  const std::string error = first_use("cuda", "corrupt_transfer=1", "TRAINER_DETERMINISM=invariant");
  EXPECT_NE(error.find("its bits are not the CPU's"), std::string::npos) << error;
}

TEST(StartUp, TheDefaultCanBeSetAndAScopeComesFirst) {
  set_default_device(Device::cpu());
  EXPECT_EQ(Tensor({}, {1}).device(), Device::cpu());
  EXPECT_TRUE(throws<DeviceError>([] { set_default_device(Device::cuda(9)); }, {"cuda:9 cannot be used"}));
  {
    const DeviceScope scope(Device::cpu());
    set_default_device(Device::cuda());
    EXPECT_EQ(current_device(), Device::cpu());
  }
  EXPECT_EQ(Tensor({}, {1}).device(), Device::cuda());
}

}  // namespace
}  // namespace trainer::test
