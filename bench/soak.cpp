// Trains for a long time on two replicas, from a data set with workers, and fails if the memory grows.
// A hang shows as the watchdog's error.

#include <trainer/trainer.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace {

using namespace trainer;

constexpr int64_t kStepsPerEpoch = 250;
constexpr int64_t kReports = 10;
constexpr int64_t kAllowedGrowth = int64_t{2} << 20;  // The history grows by design, and malloc wanders.

struct Use {
  int64_t resident = 0;
  int64_t tensors = memory_use().in_use;
  int64_t threads = entries("/proc/self/task");
  int64_t descriptors = entries("/proc/self/fd");

  Use() {
    std::ifstream("/proc/self/statm") >> resident >> resident;
    resident *= sysconf(_SC_PAGESIZE);
  }
  static int64_t entries(const char* folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }
};

bool soak(int64_t steps) {
  const Dataset rows = Dataset::from_index(4 * kStepsPerEpoch - 1, [](int64_t /*index*/) {
    const Tensor x = random_normal({3, 4});
    return Tensors{x, sum(x)};
  });
  const Sequential model(Input({3, 4}), {GRU(8), BatchNormalization(), Dropout(0.1), Dense(1)});
  model.distribute(MirroredStrategy(2));
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError()}});

  const int64_t epochs = std::max<int64_t>(steps / kStepsPerEpoch / kReports, 1);
  std::optional<Use> first;
  bool flat = true;
  for (int64_t report = 1; report <= kReports; ++report) {
    const double loss = model
                            .fit(rows.shuffle().batch(4).prefetch({.workers = 2}),
                                 {.epochs = epochs, .validation_dataset = rows.take(9), .verbose = false})
                            .back()
                            .logs["loss"];
    const Use now;
    std::printf("%ld steps  loss %.3f  %ld KiB resident  %ld bytes in tensors  %ld threads  %ld descriptors\n",
                report * epochs * kStepsPerEpoch, loss, now.resident >> 10, now.tensors, now.threads, now.descriptors);
    std::fflush(stdout);
    if (!first) first = now;
    flat = flat && now.resident <= first->resident + kAllowedGrowth && now.tensors <= first->tensors &&
           now.descriptors <= first->descriptors && now.threads <= first->threads + 2;  // Workers may still be ending.
  }
  return flat;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (soak(argc > 1 ? std::stoll(argv[1]) : 1'000'000)) return 0;
    std::fputs("error: the use of memory, threads or descriptors has grown\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
