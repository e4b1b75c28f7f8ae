#include "dist/agreement.h"

#include <cstdlib>

#include "tests/replicas/support.h"
#include "tests/support/determinism.h"
#include "tests/support/temporary_folder.h"

// Replicas, as threads or as processes, train as one device does.

namespace trainer::test {
namespace {

/// What must agree within 1e-4, for five steps with each model, optimizer and batch size.
Tensors every_combination(int count) {
  Tensors results;
  for (const auto make : {mlp, cnn, gru}) {
    for (const std::string optimizer : {"adam", "rmsprop", "sgd"}) {
      for (const int64_t batch_size : {4, 8, 16, 32}) {
        set_seed(batch_size);
        const Outcome outcome = train(make(5 * batch_size), optimizer_named(optimizer), batch_size, count);
        for (const Tensor& result : optimizer == "sgd" ? outcome.all() : outcome.figures) results.push_back(result);
      }
    }
  }
  return results;
}

const Tensors& on_one_device() {
  static const auto* const results = new Tensors(every_combination(0));
  return *results;
}

class ReplicaCount : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(UpTo4, ReplicaCount, testing::Values(1, 2, 3, 4));

TEST_P(ReplicaCount, ThreadsTrainAsOneDevice) {
  EXPECT_TRUE(are_close(every_combination(GetParam()), on_one_device(), GetParam() == 1 ? 0 : 1e-4));
}

TEST_P(ReplicaCount, ProcessesTrainAsOneDeviceWithNoChangeToTheProgram) {
  if (current_device() != Device::cpu()) GTEST_SKIP() << "Processes would have to share a GPU.";
  if (const char* folder = std::getenv("ONE_DEVICE")) {
    Tensors expected;
    const Tensors actual = every_combination(0);
    for (size_t i = 0; i < actual.size(); ++i) expected.push_back(load_npy(folder + ("/" + std::to_string(i))));
    EXPECT_TRUE(are_close(actual, expected, 1e-4));
    return;
  }
  const TemporaryFolder folder;
  for (size_t i = 0; i < on_one_device().size(); ++i) save_npy(folder / std::to_string(i), on_one_device()[i]);
  if (const auto launched = launch_processes(GetParam(), "ONE_DEVICE=" + folder.path())) {
    EXPECT_EQ(launched->status, 0) << launched->output;
  }
}

TEST(Replicas, GiveTheSameBitsOnEveryRunWithAnyThreadsAndWithoutReplay) {
  const auto weights = [](int threads, bool eagerly) {
    set_seed(1);
    set_thread_count(threads);
    const Job job = cnn(23);
    job.model.distribute(replicas(3));
    job.model.compile({.optimizer = Adam(), .loss = job.loss, .run_eagerly = eagerly});
    job.model.fit(job.data.inputs, job.data.labels, {.epochs = 2, .batch_size = 7, .verbose = false});
    return job.model.weights();
  };
  const Tensors expected = weights(1, false);
  EXPECT_TRUE(same_bits(weights(7, false), expected));
  EXPECT_TRUE(same_bits(weights(2, true), expected));
}

/// Of the weights, logs and predictions of every kind of model, after steps of 13 rows and a last one of 3.
uint64_t invariant_checksum(int count) {
  const DeterminismScope mode(Determinism::Invariant);
  std::vector<uint64_t> sums;
  for (const auto make : {mlp, cnn, gru, masked_lstm}) {
    set_seed(5);
    for (const Tensor& result : train(make(29), Adam(), 13, count).all())
      sums.push_back(checksum(HostCopy(result).bytes));
  }
  return checksum(std::as_bytes(std::span(sums)));
}

// The same on every machine and device. A change to it is a change to users' results.
constexpr uint64_t kInvariantChecksum = 17110033174028354841U;

TEST(Invariant, HasTheSameBitsOnAnyCountOfThreads) {
  for (const int count : {0, 1, 2, 3, 4, 8}) EXPECT_EQ(invariant_checksum(count), kInvariantChecksum) << count;
}

TEST(Invariant, HasTheSameBitsOnEveryInstructionSet) {
  const DeviceScope on_cpu(Device::cpu());
  for (const std::string& name : instruction_sets()) {
    set_instruction_set(name);
    EXPECT_EQ(invariant_checksum(0), kInvariantChecksum) << name;
  }
}

class ProcessCount : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(UpTo8, ProcessCount, testing::Values(2, 3, 4, 8));

TEST_P(ProcessCount, InvariantHasTheSameBits) {
  if (current_device() != Device::cpu()) GTEST_SKIP() << "Processes would have to share a GPU.";
  if (!is_one_of_processes(GetParam())) return;
  EXPECT_EQ(invariant_checksum(0), kInvariantChecksum);
  if (GetParam() == 3) {
    EXPECT_EQ(invariant_checksum(2), kInvariantChecksum);
  }
}

TEST(Invariant, RefusesMoreDevicesThanLogicalReplicas) {
  const DeterminismScope mode(Determinism::Invariant);
  const auto nothing = [](TensorList /*batch*/) { return Tensors(); };
  EXPECT_TRUE(throws<UsageError>([&] { replicas(3, {.logical_replicas = 2}).run(nothing, zeros({4})); },
                                 {"2 parts", "3 devices", "logical_replicas"}));
}

}  // namespace
}  // namespace trainer::test
