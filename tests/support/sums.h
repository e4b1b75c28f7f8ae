#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <thread>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/float_mode.h"
#include "core/storage.h"
#include "dist/rendezvous.h"

// Drives a communicator as a strategy does, for the tests of all three.

namespace trainer::test {

/// One replica's random values for a sum, on its device.
template <class T = float>
class Operand {
 public:
  Operand(const Placement& placement, const Communicator& communicator, int local, int64_t count)
      : count_(count),
        replicas_(replica_count(placement)),
        values_(placement.devices[local], bytes() + 1),
        scratch_(placement.devices[local], communicator.scratch_bytes(bytes()) + 1) {
    values_.allocate();
    scratch_.allocate();
    backend(values_.device()).upload(values_.data(), values_of(first_replica(placement) + local).data(), bytes());
  }

  Sum sum(const char* purpose = "the gradients") const {
    return {values_.data(), count_, kDTypeOf<T>, scratch_.data(), intern(purpose)};
  }

  /// Whether it has the bits of a plain loop over the replicas.
  bool is_summed() const {
    std::vector<T> expected = values_of(0);
    for (int replica = 1; replica < replicas_; ++replica) {
      const std::vector<T> terms = values_of(replica);
      const KernelFloatMode mode;
      for (int64_t i = 0; i < count_; ++i) expected[i] += terms[i];
    }
    std::vector<T> got(count_);
    backend(values_.device()).download(got.data(), values_.data(), bytes());
    return count_ == 0 || std::memcmp(got.data(), expected.data(), bytes()) == 0;
  }

 private:
  int64_t bytes() const { return count_ * sizeof(T); }

  /// They repeat with a prime period, which is quick to make and still shows a misplaced piece.
  std::vector<T> values_of(int replica) const {
    constexpr int64_t kPeriod = 1009;
    std::mt19937 random(replica + 100 * count_);
    std::vector<T> values(count_);
    for (int64_t i = 0; i < std::min(count_, kPeriod); ++i) values[i] = std::normal_distribution<T>()(random);
    if (count_ > 2) {
      values[1] = -0.0;
      values[2] = std::numeric_limits<T>::denorm_min();
    }
    for (int64_t i = kPeriod; i < count_; i += kPeriod) {
      std::memcpy(&values[i], values.data(), std::min(kPeriod, count_ - i) * sizeof(T));
    }
    return values;
  }

  int64_t count_;
  int replicas_;
  Storage values_;
  Storage scratch_;
};

/// A communicator with its placement.
struct Replicas {
  explicit Replicas(const std::vector<Device>& devices, const std::vector<int>& counts = {},
                    Seconds time_limit = Seconds(60))
      : placement{devices, counts.empty() ? std::vector{static_cast<int>(devices.size())} : counts, time_limit},
        communicator(make_communicator(placement)) {}

  template <class T = float>
  Operand<T> operand(int local, int64_t count) const {
    return {placement, *communicator, local, count};
  }

  /// Whether a blocking sum came out right.
  bool sum(int local, int64_t count, const char* purpose = "the gradients") const {
    const Operand<> values = operand(local, count);
    communicator->start_sum(local, values.sum(purpose));
    communicator->finish_sums(local);
    return values.is_summed();
  }

  /// Runs `body(local)` in a thread for each replica. Returns the messages of the step's errors, one a line.
  std::string step(const std::function<void(int)>& body) const {
    std::vector<std::string> errors(placement.devices.size());
    std::vector<std::thread> threads;
    threads.reserve(errors.size());
    for (int local = 0; local < std::ssize(errors); ++local) {
      threads.emplace_back([&, local] {
        try {
          body(local);
        } catch (const Error& error) {
          errors[local] = std::string(error.what()) + "\n";
        }
        communicator->leave(local);
      });
    }
    for (std::thread& thread : threads) thread.join();
    std::string failure = std::accumulate(errors.begin(), errors.end(), std::string());
    try {
      communicator->end_step(failure);
    } catch (const Error& error) {
      return error.what();
    }
    return failure;
  }

  /// Buckets with a blocking sum between them, then a step with no sum, and both again.
  void expect_plain_sums(int64_t largest) const {
    for (int turn = 0; turn < 2; ++turn) {
      const std::string errors = step([&](int local) {
        const auto large = operand(local, largest + turn);
        const auto wide = operand<double>(local, 4099);
        const auto empty = operand(local, 0);
        const auto odd = operand(local, 67);
        communicator->start_sum(local, large.sum());
        communicator->start_sum(local, wide.sum());
        EXPECT_TRUE(sum(local, 1, "the loss"));
        communicator->start_sum(local, empty.sum());
        communicator->start_sum(local, odd.sum());
        communicator->finish_sums(local);
        EXPECT_TRUE(large.is_summed());
        EXPECT_TRUE(wide.is_summed());
        EXPECT_TRUE(odd.is_summed());
      });
      EXPECT_EQ(errors, "");
      EXPECT_EQ(step([](int) {}), "");
    }
  }

  /// Replica `failing`, counted over all processes, throws with a sum under way, whose buffers are freed at once.
  std::string step_that_throws(int failing, int64_t count) const {
    return step([&](int local) {
      const Operand<> values = operand(local, count);
      communicator->start_sum(local, values.sum());
      if (first_replica(placement) + local == failing) {
        communicator->leave(local);
        throw UsageError("a bad batch");
      }
      sum(local, 5, "the loss");
      ADD_FAILURE() << "a sum ended without replica " << failing;
    });
  }

  Placement placement;
  std::unique_ptr<Communicator> communicator;
};

}  // namespace trainer::test

#define EXPECT_SAYS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)
