#include <trainer/trainer.h>
#include <trainer/zoo.h>

#include <algorithm>
#include <chrono>

#include "bench/measure.h"
#include "core/awake_clock.h"
#include "core/backend.h"
#include "core/cuda_loader.h"
#include "ops/update/launches.h"

// Whole steps of the public `fit` under default settings, with shuffling, batching and the guards. The workloads are
// those of bench/peers/workloads.py.

namespace trainer::bench {
namespace {

struct Workload {
  Model model;
  Loss loss;
  int64_t batch_size;
  LabelledData data;
};

Tensor ids(const Shape& shape, int64_t count) { return cast(random_integers(shape, 0, count), DType::Int32); }
Tensor flags(const Shape& shape) { return cast(ids(shape, 2), DType::Float32); }

Workload lstm_embedding() {
  constexpr int64_t kRows = 32 * 200;
  return {zoo::lstm_embedding(),
          MeanSquaredError(),
          32,
          {{random_uniform({kRows, 10, 18}), ids({kRows, 10}, 12)}, random_uniform({kRows, 10, 1})}};
}

Workload gru_stack() {
  constexpr int64_t kRows = 32 * 20;
  return {zoo::gru_stack(), BinaryCrossentropy(), 32, {{random_uniform({kRows, 128, 128})}, flags({kRows, 128, 1})}};
}

Workload telescope_cnn() {
  constexpr int64_t kRows = 32 * 10;
  return {zoo::telescope_cnn(), BinaryCrossentropy(), 32, {{random_uniform({kRows, 1, 100, 100})}, flags({kRows, 1})}};
}

Workload mlp() {
  constexpr int64_t kRows = 32 * 200;
  return {zoo::mlp(), SparseCategoricalCrossentropy(), 32, {{random_uniform({kRows, 784})}, ids({kRows}, 10)}};
}

Workload text_lstm() {
  constexpr int64_t kRows = 64 * 5;
  return {zoo::text_lstm(), BinaryCrossentropy(), 64, {{ids({kRows, 100}, 20000)}, flags({kRows, 1})}};
}

Workload regularized_cnn() {
  constexpr int64_t kRows = 32 * 5;
  return {zoo::regularized_cnn(),
          SparseCategoricalCrossentropy(),
          32,
          {{random_uniform({kRows, 256, 64, 1})}, ids({kRows}, 10)}};
}

/// `Steps` steps of 32 features through a cell of 64 units.
template <int64_t Steps>
Workload own_cell() {
  constexpr int64_t kRows = 32 * 1000 / Steps;
  return {Sequential(Input({Steps, 32}), {RNN(zoo::plain_lstm_cell(64)), Dense(1)}),
          MeanSquaredError(),
          32,
          {{random_uniform({kRows, Steps, 32})}, random_uniform({kRows, 1})}};
}
Workload own_cell_short() { return own_cell<10>(); }
Workload own_cell_long() { return own_cell<100>(); }

Workload wide_mlp() {
  constexpr int64_t kRows = 256 * 8;
  return {zoo::mlp({.features = 1024, .units = 2048}),
          SparseCategoricalCrossentropy(),
          256,
          {{random_uniform({kRows, 1024})}, ids({kRows}, 10)}};
}

void time_fit(benchmark::State& state, const Workload& workload) {
  const LabelledData& data = workload.data;
  workload.model.compile({.optimizer = Adam(), .loss = workload.loss});
  const FitOptions options{.batch_size = workload.batch_size, .verbose = false};
  workload.model.fit(data.inputs, data.labels, options);  // To warm up, as the peers do.
  double seconds = 0;
  int64_t steps = 0;
  while (state.KeepRunning()) {
    const auto start = std::chrono::steady_clock::now();
    steps += workload.model.fit(data.inputs, data.labels, options).front().steps;
    wait_for_device();
    seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  state.counters["ms_per_step"] = 1e3 * seconds / static_cast<double>(steps);
}

void fit(benchmark::State& state, Workload (*make)()) { time_fit(state, make()); }

/// On the CPU each replica has one thread.
void replicas(benchmark::State& state, Workload (*make)()) {
  const auto count = static_cast<int>(state.range());
  if (current_device() != Device::cpu() && count > gpu_count()) return state.SkipWithError("there are too few GPUs");
  const Workload workload = make();
  set_thread_count(count);
  workload.model.distribute(MirroredStrategy(count));
  time_fit(state, workload);
  set_thread_count(0);
}

/// For an MPI launcher, whose processes must all make the same count of calls.
void processes(benchmark::State& state, Workload (*make)()) {
  process_count() > 1 ? time_fit(state, make()) : state.SkipWithError("it needs mpirun");
}

void invariant(benchmark::State& state, Workload (*make)()) {
  const Determinism outer = determinism();
  set_determinism(Determinism::Invariant);
  time_fit(state, make());
  set_determinism(outer);
}

/// Takes the kernels that check for NaN away for every other step, which no user can do.
class GuardSwitch : public Callback {
 public:
  GuardSwitch() = default;
  ~GuardSwitch() override {
    if (!is_on_) flip();
  }
  GuardSwitch(const GuardSwitch&) = delete;
  GuardSwitch& operator=(const GuardSwitch&) = delete;

  void on_step_end(FitRun& /*run*/, int64_t step) override {
    const double seconds = Seconds(std::chrono::steady_clock::now() - start_).count();
    if (step > 2) shares_.push_back(is_on_ ? seconds / last_seconds_ : last_seconds_ / seconds);
    flip();
    last_seconds_ = seconds;
    start_ = std::chrono::steady_clock::now();
  }

  /// What it adds, as the median over neighbouring steps.
  double percent() {
    std::sort(shares_.begin(), shares_.end());
    return 100 * (shares_[shares_.size() / 2] - 1);
  }

 private:
  void flip() {
    for (auto& [name, other] : others_) std::swap(operation(name).kernel(cpu_backend().target()).run, other);
    is_on_ = !is_on_;
  }
  static void nothing(const Call& /*call*/) {}

  std::map<const char*, decltype(Kernel::run)> others_{
      {CheckMagnitude::kName, nothing}, {CheckUnlessBounded::kName, nothing}, {BoundSums::kName, nothing}};
  bool is_on_ = true;
  std::chrono::steady_clock::time_point start_;
  double last_seconds_ = 0;
  std::vector<double> shares_;
};

void guards(benchmark::State& state, Workload (*make)()) {
  if (current_device() != Device::cpu()) return state.SkipWithError("a GPU's graph keeps the kernel");
  const Workload workload = make();
  workload.model.compile({.optimizer = Adam(), .loss = workload.loss});
  const auto guard_switch = std::make_shared<GuardSwitch>();
  const FitOptions options{.batch_size = workload.batch_size, .callbacks = {guard_switch}, .verbose = false};
  while (state.KeepRunning()) workload.model.fit(workload.data.inputs, workload.data.labels, options);
  state.counters["percent"] = guard_switch->percent();
}

void predict_one_row(benchmark::State& state, Workload (*make)()) {
  const Workload workload = make();
  std::vector<Tensor> row;
  for (const Tensor& input : workload.data.inputs) row.push_back(slice(input, 0, {0, 1}));
  workload.model.predict(row);
  repeat(state, [&] { benchmark::DoNotOptimize(workload.model.predict(row).to(Device::cpu())); });
}

#define TRAINER_STEPS(function, name) \
  BENCHMARK_CAPTURE(function, name, name)->UseRealTime()->MinTime(0.3)->Unit(benchmark::kMillisecond)
#define TRAINER_WORKLOAD(name)                                                                           \
  TRAINER_STEPS(fit, name);                                                                              \
  BENCHMARK_CAPTURE(processes, name, name)->UseRealTime()->Iterations(2)->Unit(benchmark::kMillisecond); \
  BENCHMARK_CAPTURE(guards, name, name)->UseRealTime()->Iterations(20)->Unit(benchmark::kMillisecond);   \
  TRAINER_STEPS(invariant, name);                                                                        \
  TRAINER_STEPS(replicas, name)->Arg(1)->Arg(2);                                                         \
  BENCHMARK_CAPTURE(predict_one_row, name, name)->UseRealTime()->Unit(benchmark::kMicrosecond)

TRAINER_WORKLOAD(lstm_embedding);
TRAINER_WORKLOAD(gru_stack);
TRAINER_WORKLOAD(telescope_cnn);
TRAINER_WORKLOAD(mlp);
TRAINER_WORKLOAD(regularized_cnn);
TRAINER_WORKLOAD(own_cell_short);
TRAINER_WORKLOAD(own_cell_long);
TRAINER_WORKLOAD(text_lstm);
TRAINER_WORKLOAD(wide_mlp);

}  // namespace
}  // namespace trainer::bench
