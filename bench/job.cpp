// libtrainer's side of bench/compare.py: times one job through the public API, and prints its milliseconds.

#include <trainer/trainer.h>
#include <trainer/zoo.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <iostream>

namespace trainer::bench {
namespace {

constexpr int kTimings = 7;

struct Job {
  std::string kind;
  double seconds = 1;
  std::string files;
  std::string loss = "mse";
  std::vector<int64_t> lengths;
  int64_t own_cell = 0;
  std::string operation;
  int64_t side = 0;
  bool profile = false;
};

double seconds_of(int64_t count, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < count; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(count);
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// How many calls that take `each` fill one timing.
int64_t count_for(const Job& job, double each) { return 1 + static_cast<int64_t>(job.seconds / kTimings / each); }

double median_seconds(const Job& job, const std::function<void()>& work) {
  seconds_of(2, work);
  const int64_t count = count_for(job, seconds_of(2, work));
  std::vector<double> timings(kTimings);
  for (double& timing : timings) timing = seconds_of(count, work);
  return median(timings);
}

double time_operation(const Job& job) {
  const Tensor x = random_uniform({job.side, job.side});
  const Tensor y = random_uniform({job.side, job.side});
  const Tensor row = select(y, 0, 0);
  const std::map<std::string, std::function<void()>> operations{
      {"add", [&] { x + y; }},
      {"add_row", [&] { x + row; }},
      {"add_transposed", [&] { x + transpose(y); }},
      {"multiply_strided", [&] { slice(x, 1, {.step = 2}) * 2; }},
      {"tanh", [&] { tanh(x); }},
      {"sum_rows", [&] { sum(x, 1); }},
      {"sum_columns", [&] { sum(x, 0); }},
      {"softmax", [&] { softmax(x); }},
      {"matmul", [&] { matmul(x, y); }}};
  return median_seconds(job, operations.at(job.operation));
}

/// A compiled model and one batch for it.
struct Subject {
  explicit Subject(const Job& job) : batch(batch_of(job)), model(model_of(job, batch[0].shape())) {
    if (job.kind != "predict") model.compile({.optimizer = Adam(), .loss = loss_named(job.loss)});
  }

  static Tensors batch_of(const Job& job) {
    const Arrays arrays = load_npz(job.files + ".npz");
    Tensors tensors;
    for (const std::string& name : arrays.names()) tensors.push_back(arrays[name]);
    return tensors;
  }

  static Model model_of(const Job& job, const Shape& input) {
    if (job.own_cell == 0) return load_model(job.files + ".keras");
    return Sequential(Input(input.slice(1)), {RNN(zoo::plain_lstm_cell(job.own_cell)), Dense(1)});
  }

  int64_t rows() const { return batch[0].dim(0); }
  TensorList inputs() const { return TensorList(batch).first(batch.size() - 1); }

  Tensors batch;
  Model model;
};

/// The median step of the epochs after the first, which have `steps` each.
double time_epochs(const Job& job, const Subject& subject, int64_t steps, int64_t epochs) {
  const int64_t rows = subject.rows();
  const FitOptions options{.epochs = 1 + epochs, .batch_size = rows, .verbose = false};
  History history;
  if (job.lengths.empty()) {
    Tensors data;
    for (const Tensor& tensor : subject.batch) data.push_back(concat(std::vector(steps, tensor), 0));
    history = subject.model.fit(TensorList(data).first(data.size() - 1), data.back(), options);
  } else {
    const int64_t turns = std::ssize(job.lengths);
    const Dataset data = Dataset::from_index((1 + steps / turns) * turns * rows, [&](int64_t i) {
      const Tensor sequence = select(subject.batch[0], 0, i % rows);
      return Tensors{slice(sequence, 0, {0, job.lengths[i / rows % turns]}), select(subject.batch[1], 0, i % rows)};
    });
    history = subject.model.fit(data.padded_batch(rows), options);
  }
  std::vector<double> timings;
  for (int64_t i = 1; i <= epochs; ++i) timings.push_back(history[i].seconds / static_cast<double>(history[i].steps));
  return median(timings);
}

double time_fit(const Job& job, const Subject& subject) {
  constexpr int64_t kMostElements = 1 << 23;
  const int64_t steps = count_for(job, time_epochs(job, subject, 2, 1));
  return time_epochs(job, subject, std::min(steps, 2 + kMostElements / subject.batch[0].elements()), kTimings);
}

/// As a user writes it, with no `compile_step`.
double time_loop(const Job& job, const Subject& subject) {
  const Optimizer optimizer = Adam();
  const Loss loss = loss_named(job.loss);
  const std::vector<Tensor> weights = subject.model.trainable_weights();
  return median_seconds(job, [&] {
    loss(subject.batch.back(), subject.model(subject.inputs(), {.training = true})).backward();
    optimizer.step(weights);
  });
}

double seconds_for(const Job& job) {
  if (job.kind == "eager") return time_operation(job);
  const Subject subject(job);
  const Model& model = subject.model;
  if (job.kind == "fit") return time_fit(job, subject);
  if (job.kind == "loop") return time_loop(job, subject);
  if (job.kind == "predict")
    return median_seconds(job, [&] { model.predict_outputs(subject.inputs(), {.batch_size = subject.rows()}); });
  const auto train = [&] {
    model.fit(subject.inputs(), subject.batch.back(), {.epochs = 3, .batch_size = subject.rows(), .verbose = false});
  };
  if (job.kind == "start") return seconds_of(1, train);
  train();
  const std::string path = job.files + ".saved.keras";
  model.save(path);
  return median_seconds(job, [&] { job.kind == "save" ? model.save(path) : static_cast<void>(load_model(path)); });
}

int run(int count, char** arguments) {
  Job job;
  CLI::App app("Times one job of bench/compare.py");
  app.add_option("kind", job.kind)
      ->required()
      ->check(CLI::IsMember({"fit", "loop", "predict", "start", "save", "load", "eager"}));
  app.add_option("--seconds", job.seconds, "About how long to measure");
  app.add_option("--files", job.files, "The stem of a .keras model, and of an .npz file with its inputs and labels");
  app.add_option("--loss", job.loss);
  app.add_option("--lengths", job.lengths, "The steps of each batch in turn")->delimiter(',');
  app.add_option("--own-cell", job.own_cell, "The units of a cell that takes the place of the model");
  app.add_option("--operation", job.operation);
  app.add_option("--side", job.side, "Of the operation's square matrices");
  app.add_flag("--profile", job.profile, "Print the profiler's table too");
  CLI11_PARSE(app, count, arguments);

  std::optional<Profiler> profiler;
  if (job.profile) profiler.emplace(ProfilerOptions{.most_events = 0});
  std::cout << 1e3 * seconds_for(job) << '\n';
  if (profiler) std::cerr << profiler->table();
  return 0;
}

}  // namespace
}  // namespace trainer::bench

int main(int count, char** arguments) {
  try {
    return trainer::bench::run(count, arguments);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
