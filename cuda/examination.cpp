#include "cuda/examination.h"

#include <cublas_v2.h>
#include <fmt/format.h>

#include <vector>

#include "cuda/clique.h"
#include "cuda/cudnn.h"
#include "cuda/status.h"

namespace trainer::cuda {
namespace {

std::string loaded_cublas() {
  const auto get = TRAINER_FUNCTION_OF(cublas_library(), cublasGetProperty);
  std::vector<int> numbers;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) get(part, &numbers.emplace_back());
  return fmt::format("{} from {}", fmt::join(numbers, "."), file_of(reinterpret_cast<const void*>(get)));
}

std::string loaded_cudnn() {
  const auto [major, minor, patch] = cudnn_version();
  return fmt::format("{}.{}.{} from {}", major, minor, patch, file_of(cudnn_library().find("cudnnGetVersion")));
}

std::string free_memory(int index) {
  size_t free = 0;
  size_t total = 0;
  if (!succeeded(cudaSetDevice(index)) || !succeeded(cudaMemGetInfo(&free, &total))) return "memory unavailable";
  return fmt::format("{} of {} MiB free", free >> 20U, total >> 20U);
}

void examine_card(Findings& findings, int index) {
  const std::string name = fmt::format("cuda:{}", index);
  int has_time_out = 0;
  const bool is_known = findings.check(name, [&] {
    cudaDeviceProp card{};
    TRAINER_CUDA(cudaGetDeviceProperties, &card, index);
    TRAINER_CUDA(cudaDeviceGetAttribute, &has_time_out, cudaDevAttrKernelExecTimeout, index);
    return fmt::format("{}, compute capability {}.{}, {}", card.name, card.major, card.minor, free_memory(index));
  });
  if (is_known && has_time_out == 0) findings.fact(name + " display time-out", "off");
  if (has_time_out == 0) return;
  findings.warning(name + " display time-out", "on",
                   "the card drives a display, so the driver may kill a kernel that runs for a few seconds: train on "
                   "another card, stop the display server, or use smaller batches.");
}

std::string peers_of(int index, int count) {
  std::vector<std::string> peers;
  for (int other = 0; other < count; ++other) {
    int can = 0;
    if (other != index) TRAINER_CUDA(cudaDeviceCanAccessPeer, &can, index, other);
    if (can != 0) peers.push_back(fmt::format("cuda:{}", other));
  }
  return peers.empty() ? "none, so sums go through the host" : fmt::format("to {}", fmt::join(peers, ", "));
}

}  // namespace

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

void examine_libraries(Findings& findings) {
  int cards = 0;
  if (!succeeded(cudaGetDeviceCount(&cards))) cards = 0;
  const auto from = [cards](int least) { return cards >= least ? Findings::Need::Required : Findings::Need::Optional; };
  findings.fact("CUDA", fmt::format("built with {}, which is linked in", version_text(CUDART_VERSION)));
  findings.library(
      "cuBLAS", fmt::format("{}.{}.{}", CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH),
      [] { return loaded_cublas(); }, from(1));
  findings.library(
      "cuDNN", fmt::format("{}.{}.{}", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL), [] { return loaded_cudnn(); },
      from(1), [] { check_cudnn(); });
  findings.library(
      "NCCL", Clique::built_version(), [] { return Clique::loaded_version(); }, from(2),
      [] { Clique::check_library(); });
}

void examine_each_card(Findings& findings, int count) {
  for (int index = 0; index < count; ++index) {
    examine_card(findings, index);
    if (count > 1) findings.check(fmt::format("cuda:{} peer access", index), [&] { return peers_of(index, count); });
  }
}

}  // namespace trainer::cuda
