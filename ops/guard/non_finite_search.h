#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/launch.h"

namespace trainer {

/// Follows NaNs and infinities from launch to launch, in this thread and while it exists, to tell where the one that a
/// check finds came from. Those that a later operation cleans away are forgotten. It reads every operand, so it is
/// slow.
class NonFiniteSearch final : public LaunchObserver {
 public:
  struct Source {
    /// The tensor of `batch` that held it. Otherwise `place` says what held or made it.
    std::optional<size_t> argument;
    std::string place;
    bool was_made = false;
    double value = 0;
    size_t order = 0;
  };

  explicit NonFiniteSearch(TensorList batch);

  /// That of the first value for which a check failed.
  const std::optional<Source>& culprit() const { return culprit_; }

 private:
  void before(const Operation& operation, TensorList inputs) override;
  void after(const Operation& operation, TensorList outputs) override;
  void add(const Tensor& tensor, Source source);

  std::map<std::weak_ptr<Storage>, Source, std::owner_less<>> sources_;
  std::optional<Source> inherited_;  // From the inputs of the launch at hand.
  std::optional<Source> culprit_;
};

/// The places along the first axis at which `x` holds a NaN or an infinity.
std::vector<int64_t> non_finite_rows(const Tensor& x);

}  // namespace trainer
